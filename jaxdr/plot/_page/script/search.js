// The rows that hold a text or a number.

// Letters that Unicode does not split into a plain letter and an accent.
const PLAIN_LETTERS = {ß: "ss", æ: "ae", œ: "oe", ø: "o", ł: "l", đ: "d", ð: "d", þ: "th", ħ: "h", ı: "i", ς: "σ", "’": "'"};

const folded = text => text.normalize("NFKD").toLowerCase().replace(/[\u0300-\u036f]/g, "").normalize()
  .replace(/[^ -~]/g, letter => PLAIN_LETTERS[letter] ?? letter).replace(/\s+/g, " ");

const foldedTexts = new Map();

// For each of the field's codes, whether it matches.
function matches(field, wanted) {
  if (field.numbers) {
    const number = field.numbers instanceof Float32Array ? Math.fround(wanted) : +wanted;
    return field.numbers.map(each => each === number);
  }
  if (!foldedTexts.has(field.texts)) foldedTexts.set(field.texts, field.texts.map(folded));
  return foldedTexts.get(field.texts).map(text => text.includes(wanted));
}

function rowsMatching(query, level) {
  const wanted = folded(query).trim(), isHit = new Uint8Array(allRows.length);
  if (!wanted) return NO_SELECTION.selected;
  for (const field of fieldsAt(level).filter(each => !data.scores.includes(each))) {
    const isMatch = matches(field, wanted);
    if (isMatch.some(Boolean)) field.codes.forEach((code, row) => isMatch[code] && (isHit[row] = 1));
  }
  const number = +/^row (\d+)$/.exec(wanted)?.[1];
  return allRows.filter(row => isHit[row] || rowNumbers[row] === number);
}

function search(query) {
  const rows = rowsMatching(query, state.level);
  select(rows, {query, view: viewShowing(rows)});
}
