// Sends every kind of value and error through the wrapper of the model `ports`.
import assert from "node:assert/strict";
import { readFile } from "node:fs/promises";

import { ModelError, load } from "./web/ports.mjs";

const vector = (data) => ({ data, shape: [data.length] });
const session = await load(await readFile("web/ports.wasm"));
const ids = session.inputs[0].name;
assert.deepEqual(session.outputs[0], { name: "rows", type: 1, shape: [-1, 3], isSequence: false, isOptional: false });

const list = [vector(Int32Array.of(7, 8)), vector(Int32Array.of())];
const feed = { [ids]: vector(BigInt64Array.of(3n, -4n)), words: vector(["\ufeffna\0ïve", ""]), list };
const expected = {
  rows: { data: Float32Array.of(2.25, 2.5, 2.75, 0, 0.25, 0.5), shape: [2, 3] },
  doubled: vector(["\ufeffna\0ïve".repeat(2), ""]),
  longer: [...list, list[0]],
  present: { data: Uint8Array.of(0), shape: [] },
};
const first = session.run(feed);
assert.equal(session.run({ ...feed, maybe: vector(Float64Array.of(1, 2)) }).present.data[0], 1);

for (const [change, kind, message] of [
  [{ [ids]: vector(BigInt64Array.of(4n)) }, "node", /lookup.*index 4 is out of range/],
  [{ [ids]: vector(Int32Array.of(1)) }, "input", /must have its data in BigInt64Array/],
  [{ words: { data: ["a"], shape: [2] } }, "input", /data of length 1, but its shape needs 2/],
  [{ words: { data: ["a"], shape: [1, 1] } }, "input", /2 axes instead of 1/],
  [{ words: { data: [], shape: [-1] } }, "input", /whole numbers/],
  [{ words: undefined }, "input", /"words" is missing/],
  [{ zero: { data: BigInt64Array.of(1n), shape: [] } }, "input", /"zero" has a default.*--feed/],
  [{ other: 1 }, "input", /no input "other"/],
]) {
  const isRefusal = (error) => error instanceof ModelError && error.kind === kind && message.test(error.message);
  assert.throws(() => session.run({ ...feed, ...change }), isRefusal);
}

// The memory grows while the inputs are written, and again during the run.
const many = session.run({ ...feed, [ids]: vector(new BigInt64Array(2_000_000).fill(1n)) });
assert.deepEqual(many.rows.data.slice(-3), Float32Array.of(0.75, 1, 1.25));
assert.deepEqual([first, session.run(feed)], [expected, expected]);
