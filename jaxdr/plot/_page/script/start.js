// The first drawing, and the events that lead to the next.

fillControls();
drawers.push(drawControls, drawLegend, drawRecords, drawMap, hideTip);
update({});
await lastDrawing;
listenToControls();
listenToMap();
listenToPointer();
new ResizeObserver(() => update({})).observe(frame);
// After Back, a browser may put its own memory into the controls.
addEventListener("pageshow", () => setTimeout(update, 0, {}));
document.body.dataset.ready = "yes";
