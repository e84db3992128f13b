
  static #clones = new FinalizationRegistry(([wasm, handle]) => wasm.sofie_destroy(handle));

  reset() {
    this.#check(this.#wasm.sofie_reset(this.#handle));
  }

  clone() {
    const handle = this.#wasm.sofie_clone(this.#handle);
    if (handle === 0) throw new ModelError("memory", "there is no memory for a copy of the state");
    const clone = new Session(this.#wasm, handle);
    Session.#clones.register(clone, [this.#wasm, handle]);
    return clone;
  }

  getState() {
    return Object.fromEntries(this.#ports(this.#wasm.sofie_state).map(({ name }, index) => {
      this.#makeRoom(TENSOR_BYTES);
      const value = this.#take(TENSOR_BYTES);
      this.#check(this.#wasm.sofie_get_state(this.#handle, index, value));
      return [name, this.#read(value)];
    }));
  }

  setState(states) {
    const ports = this.#ports(this.#wasm.sofie_state);
    for (const [name, tensor] of Object.entries(states)) {
      const index = ports.findIndex((port) => port.name === name);
      if (index < 0) throw new ModelError("input", `the model has no state ${JSON.stringify(name)}`);
      const value = check(ports[index], tensor);
      this.#makeRoom(2 * TENSOR_BYTES + value.bytes);
      this.#check(this.#wasm.sofie_set_state(this.#handle, index, this.#writeAll([value])));
    }
  }

  truncate(length) {
    this.#check(this.#wasm.sofie_truncate(this.#handle, Session.#length(length)));
  }

  reserve(length) {
    this.#check(this.#wasm.sofie_reserve(this.#handle, Session.#length(length)));
  }

  finish() {
    const count = this.outputs.length;
    this.#makeRoom(TENSOR_BYTES * count);
    const outputs = this.#take(TENSOR_BYTES * count);
    this.#check(this.#wasm.sofie_finish(this.#handle, outputs, count));
    return this.#readOutputs(outputs);
  }

  static #length(length) {
    if (length !== length >>> 0) throw new ModelError("input", `a length must be a whole number, but is ${length}`);
    return length;
  }
