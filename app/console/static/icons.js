import { svg } from "./dom.js";

const OUTLINES = {
  overview: "M3 3v14h14M6.5 12.5l3-4 3 2.5 4-5.5",
  tasks: "M7.5 5H17M7.5 10H17M7.5 15H17M3.5 5h.01M3.5 10h.01M3.5 15h.01",
  "dead-letters": "M3 5h14v10.5H3zM3 5.5l7 5.5 7-5.5",
  batches: "M10 3l7.5 3.8L10 10.5 2.5 6.8zM2.5 10.3L10 14l7.5-3.7M2.5 13.8L10 17.5l7.5-3.7",
  pipelines: "M2.5 10h5c3 0 2-5 5-5h5M7.5 10c3 0 2 5 5 5h5M15.5 3l2 2-2 2M15.5 13l2 2-2 2",
  diagnosis: "M2 10.5h3.5l2.2-6 4.3 11 2.2-5H18",
  try: "M6 4l10 6-10 6z",
  good: "M4.5 10.5l3.5 3.5 7.5-8",
  warning: "M10 3l8 14H2zM10 8.5v3.5M10 14.5h.01",
  search: "M13 13l4 4M3 8.75a5.75 5.75 0 1 0 11.5 0a5.75 5.75 0 1 0-11.5 0",
  leave: "M8 3.5H4v13h4M8.5 10H17M14 7l3 3-3 3",
};

export const icon = (name) =>
  svg("svg.icon", { viewBox: "0 0 20 20", "aria-hidden": "true" }, svg("path", { d: OUTLINES[name] }));
