// The model @NAME@, compiled by sofie @VERSION@.

/** Elements in row-major order. */
export interface Tensor<Data> {
  data: Data;
  shape: readonly number[];
}

export interface Inputs {
@INPUTS@
}

export interface Outputs {
@OUTPUTS@
}

/** An input or output of the model. */
export interface Port {
  readonly name: string;
  /** The number of the element type in ONNX. */
  readonly type: number;
  /** -1 stands for a size that is settled at run time. */
  readonly shape: readonly number[];
  readonly isSequence: boolean;
  readonly isOptional: boolean;
}

/** An instance of the model with its own memory, which the garbage collector frees. */
export interface Session {
  readonly inputs: readonly Port[];
  readonly outputs: readonly Port[];
  /** Runs the model on the calling thread. The outputs are the caller's to keep. Throws a `ModelError`. */
  run(inputs: Inputs): Outputs;
@STATE_METHODS@}

/** Why a model refused its inputs or could not finish. The session stays usable. */
export class ModelError extends Error {
  readonly kind: "input" | "node" | "memory" | "setup" | "internal";
}

export type Source = string | URL | Response | BufferSource | WebAssembly.Module;

/** Makes a session. By default the module is `@NAME@.wasm` beside this file. */
export function load(source?: Source | Promise<Source>): Promise<Session>;
