// Classifies an upright stroke with the model digits, in Node.
import { load } from "./digits.mjs";

const session = await load();
const pixels = Float32Array.from({ length: 64 }, (_, i) => (i % 8 === 3 || i % 8 === 4 ? 16 : 0));
const { digit } = session.run({ images: { data: pixels, shape: [1, 1, 8, 8] } });
console.log(`digit: ${digit.data[0]}`);
