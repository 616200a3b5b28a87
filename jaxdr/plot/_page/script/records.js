// The selected rows: their number, and their fields.

const MOST_RECORDS = 50, MOST_ROW_NUMBERS = 10000;

function recordOf(row, fields, isOpen) {
  const glimpse = data.columns.slice(0, 4).map(field => shortened(cell(field, row), 60));
  const lines = fields.map(field => made("tr", "", made("th", "", field.name), made("td", "", cell(field, row))));
  const summary = made("summary", "", made("b", "", `row ${rowNumbers[row]}`), " ", glimpse.filter(Boolean).join(", "));
  return Object.assign(made("details", "", summary, made("table", "", ...lines)), {open: isOpen});
}

const listRecords = remembering((selected, level) => {
  const rows = inTableOrder(selected), fields = fieldsAt(level);
  element("rows").value = rows.length > MOST_ROW_NUMBERS ? "Too many to list. Save them." : Array.from(rows, row => rowNumbers[row]).join(", ");
  const records = Array.from(rows.subarray(0, MOST_RECORDS), (row, place) => recordOf(row, fields, place === 0));
  const note = rows.length > MOST_RECORDS ? `These are the first ${MOST_RECORDS}. Copy or save to get them all.` : "";
  element("records").replaceChildren(...records, made("p", "", note));
});

const drawCount = remembering((count, hasQuery) => {
  const none = hasQuery ? "No row matches the search" : "No rows are selected";
  element("count").textContent = count ? `${counted(count, "row")} ${count === 1 ? "is" : "are"} selected` : none;
});

function drawRecords({selected, level, query}) {
  drawCount(selected.length, Boolean(query.trim()));
  element("selected").hidden = !selected.length;
  listRecords(selected, level);
}
