// Uses each method for states. `decoder` must print the same line four times, and `denoiser` keep every frame.
import assert from "node:assert/strict";

import * as decoder from "./web/decoder.mjs";
import * as denoiser from "./web/denoiser.mjs";

const feed = (session, token) => session.run({ tokens: { data: BigInt64Array.of(token), shape: [1, 1] } }).logits.data;
const [session, copy] = [await decoder.load(), await decoder.load()];
session.reserve(8);
feed(session, 1n);
session.reset();
feed(session, 2n);
assert.throws(() => feed(session, 977n), /977/);
assert.throws(() => session.setState({ other: null }), /no state "other"/);
assert.throws(() => session.truncate(-1), /whole number/);
copy.setState(session.getState());
for (const each of [session, session.clone(), copy]) console.log(feed(each, 3n).join(" "));
session.truncate(1);
console.log(feed(session, 3n).join(" "));

const stream = await denoiser.load();
assert.deepEqual(stream.run({ noisy: { data: new Float32Array(10), shape: [1, 1, 10] } }).clean.shape, [1, 1, 6]);
assert.deepEqual(stream.finish().clean.shape, [1, 1, 4]);
