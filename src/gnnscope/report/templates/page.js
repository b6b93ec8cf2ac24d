"use strict";
for (const table of document.querySelectorAll("table.sortable")) {
  const heads = [...table.tHead.rows[0].cells];
  heads.forEach((head, column) => {
    const button = document.createElement("button");
    button.append(...head.childNodes);
    head.append(button);
    head.addEventListener("click", () => sortBy(table, heads, column));
  });
}

function sortBy(table, heads, column) {
  const wasAscending = heads[column].ariaSort === "ascending";
  for (const head of heads) head.ariaSort = null;
  heads[column].ariaSort = wasAscending ? "descending" : "ascending";
  const sign = wasAscending ? -1 : 1;
  const rows = [...table.tBodies[0].rows].sort((first, second) => {
    const [a, b] = [first.cells[column], second.cells[column]];
    if (a.dataset.value === undefined) {
      return sign * a.textContent.localeCompare(b.textContent, undefined, { numeric: true });
    }
    const [x, y] = [Number(a.dataset.value), Number(b.dataset.value)];
    return isNaN(x) - isNaN(y) || sign * (x - y); // what is not a number goes last
  });
  table.tBodies[0].append(...rows);
}

for (const picture of document.querySelectorAll(".gallery .picture, .triple")) {
  picture.addEventListener("click", () => picture.classList.toggle("enlarged"));
}

// Paper has no way to open what is folded.
addEventListener("beforeprint", () => {
  const folded = document.querySelectorAll("details:not([open])");
  for (const details of folded) details.open = true;
  addEventListener("afterprint", () => folded.forEach((d) => (d.open = false)), { once: true });
});

// In a notebook's frame, following a link would load the notebook into the frame.
if (location.protocol === "about:") {
  addEventListener("click", (event) => {
    const link = event.target.closest("a[href^='#']");
    if (!link) return;
    event.preventDefault();
    document.getElementById(link.getAttribute("href").slice(1)).scrollIntoView();
  });
}
