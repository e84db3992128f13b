// The model @NAME@, compiled by sofie @VERSION@. The declarations beside this file describe its inputs and outputs.

/** The arrays that hold each element type, by its number in ONNX. Floats that JavaScript lacks travel as their bits. */
const ARRAYS = {
@ARRAYS@
};
/** The inputs of the ONNX file that have a default and cannot be fed. */
const CONSTANT_INPUTS = @CONSTANT_INPUTS@;
const [SEQUENCE, ABSENT, STRING, COMPLEX64, COMPLEX128] = [-1, 0, 8, 14, 15];
const KINDS = ["", "input", "node", "memory", "setup", "internal"];
/** A tensor in the module's memory is four words: type, rank, address of the shape, address of the data. */
const TENSOR_BYTES = 16;

const decoder = new TextDecoder("utf-8", { ignoreBOM: true });
const encoder = new TextEncoder();

export class ModelError extends Error {
  constructor(kind, message) {
    super(message);
    this.name = "ModelError";
    this.kind = kind;
  }
}

const product = (shape) => shape.reduce((count, size) => count * size, 1);
const numbersPerElement = (type) => (type === COMPLEX64 || type === COMPLEX128 ? 2 : 1);
const aligned = (bytes) => Math.ceil(bytes / 16) * 16;

/** Checks a caller's tensor, and returns its parts with the bytes that they take in the module's memory. */
function check(port, tensor) {
  const refuse = (why) => new ModelError("input", `input ${JSON.stringify(port.name)} ${why}`);
  const { data, shape } = tensor ?? {};
  if (!Array.isArray(shape) || !shape.every((size) => size === size >>> 0)) {
    throw refuse("must be { data, shape }, with a shape of whole numbers");
  }
  const { type } = port;
  const right = type === STRING
    ? Array.isArray(data) && data.every((text) => typeof text === "string")
    : data?.[Symbol.toStringTag] === ARRAYS[type].name;
  if (!right) throw refuse(`must have its data in ${type === STRING ? "an array of strings" : ARRAYS[type].name}`);
  const needed = product(shape) * numbersPerElement(type);
  if (data.length !== needed) throw refuse(`has data of length ${data.length}, but its shape needs ${needed}`);
  const texts = type === STRING ? data.map((text) => encoder.encode(text)) : undefined;
  const bytes = texts?.reduce((sum, text) => sum + aligned(text.length), aligned(8 * needed)) ?? aligned(data.byteLength);
  return { type, shape, data, texts, bytes: bytes + aligned(4 * shape.length) };
}

/** The same for any input: a tensor, a sequence or an absent optional. */
function checkValue(port, value) {
  if (value === undefined || value === null) {
    if (port.isOptional) return { type: ABSENT, shape: [], bytes: 0 };
    throw new ModelError("input", `input ${JSON.stringify(port.name)} is missing`);
  }
  if (!port.isSequence) return check(port, value);
  if (!Array.isArray(value)) throw new ModelError("input", `input ${JSON.stringify(port.name)} must be an array`);
  const items = value.map((tensor) => check(port, tensor));
  const bytes = items.reduce((sum, item) => sum + TENSOR_BYTES + item.bytes, aligned(4));
  return { type: SEQUENCE, shape: [items.length], items, bytes };
}

class Session {
  #wasm;
  #handle;
  #words = new Uint32Array();
  /** The next free byte of the memory that is reserved for a run's inputs. */
  #free = 0;

  constructor(wasm, handle = wasm.sofie_create()) {
    this.#wasm = wasm;
    this.#handle = handle;
    this.inputs = this.#ports(this.#wasm.sofie_input);
    this.outputs = this.#ports(this.#wasm.sofie_output);
  }

  run(feed) {
    const values = this.inputs.map((port) => checkValue(port, Object.hasOwn(feed, port.name) ? feed[port.name] : null));
    const unknown = Object.keys(feed).find((name) => !this.inputs.some((port) => port.name === name));
    if (CONSTANT_INPUTS.includes(unknown)) {
      const why = "has a default, and is compiled as a constant: make it an input with --feed";
      throw new ModelError("input", `input ${JSON.stringify(unknown)} ${why}`);
    }
    if (unknown !== undefined) throw new ModelError("input", `the model has no input ${JSON.stringify(unknown)}`);

    const count = this.outputs.length;
    this.#makeRoom(values.reduce((sum, value) => sum + TENSOR_BYTES + value.bytes, TENSOR_BYTES * (count + 1)));
    const [inputs, outputs] = [this.#writeAll(values), this.#take(TENSOR_BYTES * count)];
    this.#check(this.#wasm.sofie_run(this.#handle, inputs, values.length, outputs, count));
    return this.#readOutputs(outputs);
  }
@STATE_METHODS@
  #makeRoom(bytes) {
    this.#free = bytes < 2 ** 31 ? this.#wasm.sofie_input_memory(bytes) >>> 0 : 0;
    if (this.#free === 0) throw new ModelError("memory", `cannot allocate ${bytes} bytes for the inputs`);
    this.#refresh();
  }

  #check(status) {
    this.#refresh();
    if (status !== 0) throw new ModelError(KINDS[status], this.#text(this.#wasm.sofie_error(this.#handle) >>> 0));
  }

  #readOutputs(address) {
    return Object.fromEntries(this.outputs.map(({ name }, i) => [name, this.#read(address + TENSOR_BYTES * i)]));
  }

  /** Views of the memory become empty whenever it grows. */
  #refresh() {
    if (this.#words.length === 0) this.#words = new Uint32Array(this.#wasm.memory.buffer);
  }

  #text(address) {
    const bytes = new Uint8Array(this.#words.buffer, address);
    return decoder.decode(bytes.subarray(0, bytes.indexOf(0)));
  }

  #list(address, count) {
    return Array.from({ length: count }, (_, i) => this.#words[address / 4 + i]);
  }

  #ports(portAt) {
    this.#refresh();
    const ports = [];
    for (let address; (address = portAt(this.#handle, ports.length) >>> 0) !== 0; ) {
      const [name, type, rank, sizes, flags] = this.#list(address, 5);
      const shape = Object.freeze(this.#list(sizes, rank).map((size) => size | 0));
      const [isSequence, isOptional] = [(flags & 0xff) !== 0, (flags & 0xff00) !== 0];
      ports.push(Object.freeze({ name: this.#text(name), type, shape, isSequence, isOptional }));
    }
    return Object.freeze(ports);
  }

  #take(bytes) {
    const address = this.#free;
    this.#free += aligned(bytes);
    return address;
  }

  /** Copies numbers into the memory as an array of this kind, and returns their address. */
  #put(Kind, numbers) {
    const address = this.#take(numbers.length * Kind.BYTES_PER_ELEMENT);
    if (Kind === Uint32Array) this.#words.set(numbers, address / 4);
    else new Kind(this.#words.buffer, address, numbers.length).set(numbers);
    return address;
  }

  #writeAll(values) {
    const table = this.#take(TENSOR_BYTES * values.length);
    values.forEach(({ type, shape, data, texts, items }, i) => {
      let address = 0;
      if (items) address = this.#writeAll(items);
      else if (texts) address = this.#put(Uint32Array, texts.flatMap((text) => [this.#put(Uint8Array, text), text.length]));
      else if (data) address = this.#put(ARRAYS[type], data);
      this.#words.set([type, shape.length, this.#put(Uint32Array, shape), address], (table + TENSOR_BYTES * i) / 4);
    });
    return table;
  }

  #read(address) {
    const [words, at] = [this.#words, address / 4];
    const [type, first] = [words[at] | 0, words[at + 3]];
    if (type === ABSENT) return null;
    const shape = this.#list(words[at + 2], words[at + 1]);
    const length = product(shape) * numbersPerElement(type);
    if (type === SEQUENCE) return Array.from({ length }, (_, i) => this.#read(first + TENSOR_BYTES * i));
    if (type !== STRING) {
      return { data: length ? new ARRAYS[type](words.buffer, first, length).slice() : new ARRAYS[type](), shape };
    }
    const text = (_, i) => decoder.decode(new Uint8Array(words.buffer, ...this.#list(first + 8 * i, 2)));
    return { data: Array.from({ length }, text), shape };
  }
}

async function bytesOf(source) {
  if (source instanceof URL && source.protocol === "file:") {
    // The name is in a variable so that bundlers leave it alone.
    const files = "node:fs/promises";
    return (await import(/* webpackIgnore: true */ /* @vite-ignore */ files)).readFile(source);
  }
  if (typeof source === "string" || source instanceof URL) source = await fetch(source);
  if (!(source instanceof Response)) return source;
  if (!source.ok) throw new ModelError("setup", `cannot fetch ${source.url}: status ${source.status}`);
  return source.arrayBuffer();
}

export async function load(source = new URL("@NAME@.wasm", import.meta.url)) {
  source = await source;
  const module = source instanceof WebAssembly.Module ? source : await WebAssembly.compile(await bytesOf(source));
  return new Session((await WebAssembly.instantiate(module)).exports);
}
