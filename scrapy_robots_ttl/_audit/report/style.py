"""The style sheet of the HTML report."""

CSS = """
:root { --ink: #1c2530; --soft: #566270; --rule: #d8dde3; --wash: #f4f6f8; --blue: #3b73b9;
  --green: #1d7044; --red: #b3261e; --amber: #a65f00; --violet: #7048a8; }
* { box-sizing: border-box; print-color-adjust: exact; -webkit-print-color-adjust: exact; }
body { max-width: 56rem; margin: 0 auto; padding: 2.5rem 1.25rem; color: var(--ink);
  background: #fff; font: 0.95rem/1.45 system-ui, "Segoe UI", Helvetica, Arial, sans-serif; }
h1, h2, h3, h4 { line-height: 1.2; overflow-wrap: anywhere; break-after: avoid; }
h1 { margin: 0.2rem 0; font-size: 1.8rem; }
h2 { margin: 0 0 0.2rem; font-size: 1.3rem; }
h3 { margin: 1.6rem 0 0.4rem; font-size: 1rem; }
h4 { margin: 0.8rem 0 0.3rem; font-size: 0.88rem; font-weight: 400; color: var(--soft); }
p { margin: 0.3rem 0; overflow-wrap: anywhere; }
a { color: var(--blue); text-decoration: none; }
.kicker { font-size: 0.8rem; letter-spacing: 0.08em; text-transform: uppercase; }
.kicker, .soft, dt, th, figcaption, footer { color: var(--soft); }
.summary { margin: 1rem 0; padding: 0.6rem 0.9rem; border-left: 4px solid var(--green);
  background: #eef7f1; }
.summary.unknown { border-color: var(--soft); background: var(--wash); }
.summary.faults { border-color: var(--red); background: #fcefee; }
.figures { display: flex; flex-wrap: wrap; gap: 0.6rem; margin: 1rem 0; }
.figures div { flex: 1 1 10rem; padding: 0.55rem 0.9rem; background: var(--wash); }
.figures dt { font-size: 0.8rem; }
.figures dd { margin: 0; font-size: 1.4rem; font-weight: 600; }
.facts { display: grid; grid-template-columns: max-content 1fr; gap: 0.15rem 1.2rem; }
.facts dd { margin: 0; overflow-wrap: anywhere; }
.scroll { overflow-x: auto; }
table { width: 100%; border-collapse: collapse; font-size: 0.88rem; }
th, td { padding: 0.3rem 1rem 0.3rem 0; border-bottom: 1px solid var(--rule); text-align: left;
  vertical-align: baseline; }
th { font-weight: 500; white-space: nowrap; }
th::first-letter { text-transform: uppercase; }
.number { width: 1%; text-align: right; white-space: nowrap; font-variant-numeric: tabular-nums; }
.short { white-space: nowrap; }
.site { overflow-wrap: anywhere; min-width: 10rem; }
td.code, .diff { font: 0.82rem/1.5 ui-monospace, Menlo, Consolas, monospace;
  overflow-wrap: anywhere; }
td.code, td.text { min-width: 8rem; }
tr.faults td:last-child { color: var(--red); font-weight: 600; }
.diff > * { display: block; padding: 0.05rem 0.6rem; text-decoration: none; }
.diff ins { background: #e3f5e9; }
.diff del { background: #fbe6e4; }
.diff span { display: inline-block; min-width: 4.5rem; color: var(--soft); }
figure { margin: 1.2rem 0; overflow-x: auto; }
svg { display: block; width: 100%; min-width: 36rem; height: auto; }
svg text { fill: var(--soft); font-size: 11px; }
figcaption { margin-top: 0.3rem; font-size: 0.8rem; text-align: center; }
figcaption span { display: inline-block; margin: 0 0.6rem; }
figcaption i { display: inline-block; width: 0.7rem; height: 0.7rem; margin-right: 0.35rem; }
path.grid { stroke: var(--rule); }
.bar { fill: var(--blue); background: var(--blue); }
.fast { fill: var(--red); background: var(--red); }
path.limit { fill: none; stroke: var(--amber); stroke-width: 2; stroke-dasharray: 6 3; }
i.limit { width: 1.2rem; height: 0.35rem; border-top: 2px dashed var(--amber); }
path.change { stroke: var(--violet); stroke-width: 2; }
i.change { width: 2px; background: var(--violet); }
.many section { margin-top: 2.5rem; padding-top: 1.2rem; border-top: 2px solid var(--ink); }
footer { margin-top: 2.5rem; font-size: 0.8rem; }
@media screen { .short-print { display: none; } }
@page { margin: 15mm; @bottom-right { content: counter(page); font: 8pt sans-serif; } }
@media print {
  html { font-size: 9.5pt; }
  body { max-width: none; padding: 0; }
  a { color: inherit; }
  .scroll { overflow: visible; }
  .short-print ~ section.plain { display: none; }
  th, td { padding-top: 0.12rem; padding-bottom: 0.12rem; }
  h3, footer { margin-top: 1.1rem; }
  tr, figure, .diff, .figures, .summary, footer, .many section { break-inside: avoid; }
  .many { font-size: 0.85rem; }
  .many section { margin-top: 1.4rem; padding-top: 0.7rem; }
  .many section :is(h3, figure, dl, .summary) { margin-top: 0.5rem; margin-bottom: 0.3rem; }
  .many section .figures dd { font-size: 1rem; }
}
"""
