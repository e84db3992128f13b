  /** Forgets all earlier runs. A run that throws leaves the state as it was. */
  reset(): void;
  /** Another session that has the same state, in the same instance. */
  clone(): Session;
  /** A copy of each state, by its name. */
  getState(): Record<string, Tensor<ArrayBufferView>>;
  /** Replaces the states that are named. */
  setState(states: Record<string, Tensor<ArrayBufferView>>): void;
  /** Cuts each state that grows, such as a key-value cache, back to its first steps. */
  truncate(length: number): void;
  /** Sets memory aside for a cache of this length, or for a stream's block of this length. */
  reserve(length: number): void;
  /** Ends a stream, and gives the frames that were still missing. The next run starts a new one. */
  finish(): Outputs;
