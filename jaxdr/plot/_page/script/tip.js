// The row under the pointer: its fields show beside the pointer, and a click selects it.

const tip = element("tip"), MOST_TIP_FIELDS = 24;

function nearestRow(rows, sight, [atX, atY], reach) {
  let nearest, least = (reach * sight.unit) ** 2;
  for (const row of rows) {
    const square = (x[row] - atX) ** 2 + (y[row] - atY) ** 2;
    if (square <= least) [nearest, least] = [row, square];
  }
  return nearest;
}

// A selected row is drawn over the others, so it comes first.
function rowAt({clientX, clientY}) {
  const sight = sightOf(state), corner = frame.getBoundingClientRect(), {all, selected} = drawnRows(state);
  const place = [sight.left + (clientX - corner.left) * sight.unit, sight.top - (clientY - corner.top) * sight.unit];
  return nearestRow(selected.rows, sight, place, RING_SIZE / 2) ?? nearestRow(all.rows, sight, place, RING_SIZE / 2);
}

function showTip(event) {
  const row = event.buttons ? undefined : rowAt(event);
  tip.hidden = row === undefined;
  if (tip.hidden) return;
  const fields = fieldsAt(state.level), shown = fields.slice(0, MOST_TIP_FIELDS), colored = colorFields[state.color];
  if (colored && !shown.includes(colored)) shown.push(colored);
  const lines = shown.map(field => `${shortened(field.name, 60)}: ${shortened(cell(field, row), 300)}`);
  if (shown.length < fields.length) lines.push("Click to read the other fields.");
  tip.textContent = [`row ${rowNumbers[row]}`, ...lines].join("\n");
  const left = event.clientX + 16 + tip.offsetWidth < innerWidth ? event.clientX + 16 : event.clientX - 16 - tip.offsetWidth;
  tip.style.left = `${Math.max(0, left)}px`;
  tip.style.top = `${Math.max(0, Math.min(event.clientY + 16, innerHeight - tip.offsetHeight))}px`;
}

const hideTip = () => tip.hidden = true;

function listenToPointer() {
  let press;
  frame.addEventListener("pointermove", showTip);
  frame.addEventListener("pointerleave", hideTip);
  frame.addEventListener("pointerdown", event => {
    press = event.button === 0 ? event : undefined;
    frame.focus({preventScroll: true});
  }, true);
  // On the window, since plotly covers the map while a button is down.
  addEventListener("pointerup", event => {
    const isClick = press && Math.hypot(event.clientX - press.clientX, event.clientY - press.clientY) < 4;
    press = undefined;
    if (!isClick) return;
    const row = rowAt(event);
    select(Uint32Array.from(row === undefined ? [] : [row]));
  }, true);
}
