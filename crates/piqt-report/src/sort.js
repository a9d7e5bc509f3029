// A click on a column's head sorts by it, and another reverses the order. Empty cells stay last.
for (const head of document.querySelectorAll("th")) {
  head.addEventListener("click", () => {
    const way = head.getAttribute("aria-sort") === "ascending" ? -1 : 1;
    for (const other of head.parentNode.children) other.removeAttribute("aria-sort");
    head.setAttribute("aria-sort", way > 0 ? "ascending" : "descending");
    const body = head.closest("table").tBodies[0];
    const compare = (a, b) =>
      !a.textContent - !b.textContent ||
      way * (a.dataset.value - b.dataset.value || a.textContent.localeCompare(b.textContent, "en", { numeric: true }));
    body.append(...[...body.rows].sort((a, b) => compare(a.cells[head.cellIndex], b.cells[head.cellIndex])));
  });
}
