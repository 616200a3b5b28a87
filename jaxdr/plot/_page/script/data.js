// The rows, which never change. They are shuffled, so a row's position is not its number.

const element = id => document.getElementById(id);

// Text enters the page only as a node's text, never as markup.
function made(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children);
  return node;
}

function unpacked({type, bytes}) {
  const binary = atob(bytes), raw = new Uint8Array(binary.length);
  for (let i = 0; i < raw.length; i++) raw[i] = binary.charCodeAt(i);
  return new window[type](raw.buffer);
}

const data = JSON.parse(element("content").textContent, (_, value) => value?.bytes === undefined ? value : unpacked(value));
element("content").remove();
const {x, y, rowNumbers, levels} = data;
const allRows = new Uint32Array(x.length).map((_, row) => row);
const colorFields = [...data.scores, ...data.columns];

const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const shortened = (text, length) => text.length > length ? [...text.slice(0, length)].slice(0, -1).join("") + "…" : text;
const groupOf = (field, row) => field.groupOfCode[field.codes[row]];

// A float32 gets the fewest digits that tell it from every other float32.
function numberText(number, isSingle) {
  if (!isSingle || Number.isSafeInteger(number)) return String(number);
  let digits = 1;
  while (Math.fround(number.toPrecision(digits)) !== number) digits++;
  return String(+number.toPrecision(digits));
}

function cell(field, row) {
  const value = (field.texts ?? field.numbers)[field.codes[row]] ?? "";
  return typeof value === "string" ? value : numberText(value, field.numbers instanceof Float32Array);
}

// What a row shows at this level: its cluster, the table's columns and the scores.
function fieldsAt(place) {
  const level = levels[place];
  const cluster = level?.ids ? [{...level, texts: level.ids}, {...level, name: `${level.name} name`}] : level ? [level] : [];
  return [...cluster, ...data.columns, ...data.scores];
}
