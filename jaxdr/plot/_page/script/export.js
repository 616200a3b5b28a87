// The selected rows, for a spreadsheet.

// A spreadsheet would run a cell that starts like a formula.
const defused = text => /^\s*[=+\-@＝＋－＠]/.test(text) && !Number.isFinite(+text) ? `'${text}` : text;
const quoted = text => `"${defused(text).replaceAll('"', '""')}"`;

function selectedLines(separator, written) {
  const fields = fieldsAt(state.level), names = [], given = new Set(data.columns.map(field => field.name));
  // The table's columns keep their names, and the page's own give way.
  for (const field of [{name: "row"}, ...fields]) {
    let {name} = field;
    while (names.includes(name) || (given.has(name) && !data.columns.includes(field))) name += "_";
    names.push(name);
  }
  const lineOf = cells => cells.map(written).join(separator) + "\r\n";
  const lines = Array.from(inTableOrder(state.selected), row => lineOf([String(rowNumbers[row]), ...fields.map(field => cell(field, row))]));
  return [lineOf(names), ...lines];
}

function saveSelection() {
  const file = new Blob(["\ufeff", ...selectedLines(",", quoted)], {type: "text/csv"});
  const link = Object.assign(made("a"), {href: URL.createObjectURL(file), download: "selection.csv"});
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60000);
}

// By the copy event, since a notebook's frame is not allowed to use navigator.clipboard.
function copySelection() {
  const text = selectedLines("\t", each => {
    const line = each.replace(/[\t\r\n]+/g, " ");
    return line.includes('"') ? quoted(line) : defused(line);
  }).join("");
  document.addEventListener("copy", event => {
    event.clipboardData.setData("text/plain", text);
    event.preventDefault();
  }, {once: true});
  document.execCommand("copy");
}
