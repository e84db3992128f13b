// Runs the wrapper that the first argument names on each data set in the JSON file of the second, and prints the outputs.
// A tensor is its shape and its bytes in base64, and tensors go in the order of the model's ports.
import { readFileSync } from "node:fs";
import { pathToFileURL } from "node:url";

const [wrapper, file] = process.argv.slice(2);
const session = await (await import(pathToFileURL(wrapper))).load();

const decode = ({ array, shape, bytes }) => ({ shape, data: new globalThis[array](new Uint8Array(Buffer.from(bytes, "base64")).buffer) });
const encode = ({ shape, data }) => ({ shape, array: data.constructor.name, bytes: Buffer.from(data.buffer).toString("base64") });
const results = JSON.parse(readFileSync(file)).map((inputs) => {
  const outputs = session.run(Object.fromEntries(session.inputs.map(({ name }, i) => [name, decode(inputs[i])])));
  return session.outputs.map(({ name }) => encode(outputs[name]));
});
console.log(JSON.stringify(results));
