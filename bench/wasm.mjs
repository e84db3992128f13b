// Compares a module of `sofie build --wasm` with onnxruntime-web in Node: outputs, latency on one thread, and code size.
//
//   node bench/wasm.mjs MODEL.onnx WRAPPER.mjs [SIZE]
//
// Run it in a folder where onnxruntime-web is installed. Inputs must be floats. A size that is left open becomes SIZE.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { resolve } from "node:path";
import { pathToFileURL } from "node:url";
import { gzipSync } from "node:zlib";

const [ROUNDS, ROUND_MILLISECONDS] = [7, 700];
const [model, wrapper, openSize = "1"] = process.argv.slice(2);

const require = createRequire(resolve("index.js"));
const ort = require("onnxruntime-web");
ort.env.wasm.numThreads = 1;
const peer = await ort.InferenceSession.create(readFileSync(model));
const session = await (await import(pathToFileURL(wrapper))).load();

const [feed, peerFeed] = [{}, {}];
for (const port of session.inputs) {
  const shape = port.shape.map((size) => (size < 0 ? Number(openSize) : size));
  const data = Float32Array.from({ length: shape.reduce((a, b) => a * b, 1) }, (_, i) => Math.sin(i * i));
  [feed[port.name], peerFeed[port.name]] = [{ data, shape }, new ort.Tensor(data, shape)];
}

const outputs = session.run(feed);
for (const [name, { data }] of Object.entries(await peer.run(peerFeed))) {
  const tolerance = 1e-3 * data.reduce((largest, x) => Math.max(largest, Math.abs(x)), 0);
  assert.ok(data.every((x, i) => Math.abs(x - outputs[name].data[i]) <= tolerance), `the engines disagree on ${name}`);
}

async function medianMicroseconds(call) {
  const times = [];
  for (const end = performance.now() + ROUND_MILLISECONDS; performance.now() < end; ) {
    const start = performance.now();
    await call();
    times.push(1000 * (performance.now() - start));
  }
  return times.sort((a, b) => a - b)[times.length >> 1];
}

/** The module without its data, which is where the weights are. */
function code(file) {
  const DATA_SECTION = 11;
  const bytes = readFileSync(file);
  const sections = [];
  for (let at = 8; at < bytes.length; ) {
    const start = at++;
    let length = 0;
    for (let shift = 0, more = true; more; shift += 7, more = bytes[at++] > 127) length += (bytes[at] & 127) * 2 ** shift;
    at += length;
    if (bytes[start] !== DATA_SECTION) sections.push(bytes.subarray(start, at));
  }
  return Buffer.concat(sections);
}

const engines = [
  { name: "sofie", call: () => session.run(feed), file: wrapper.replace(/mjs$/, "wasm") },
  { name: "onnxruntime-web", call: () => peer.run(peerFeed), file: require.resolve("onnxruntime-web/ort-wasm-simd-threaded.wasm") },
];
// The engines take turns, and each is credited with its best round, which leaves out the JIT's warm-up.
for (let round = 0; round < ROUNDS; round++) {
  for (const engine of engines) engine.best = Math.min(engine.best ?? Infinity, await medianMicroseconds(engine.call));
}
for (const { name, best, file } of engines) {
  const [plain, zipped, whole] = [code(file), gzipSync(code(file)), readFileSync(file)].map((bytes) => bytes.length);
  console.log(`${name}: ${best.toFixed(1)} µs; code ${plain} bytes, ${zipped} gzipped; the whole module ${whole} bytes`);
}
