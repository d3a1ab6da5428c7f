// The shapes, colours and fonts of the graph. They are applied as SVG attributes and not through
// CSS, so that an exported picture needs no stylesheet.

import type { Kind } from "../api/types";
import type { Theme } from "../preferences";

/** A group of node kinds that share a colour. */
type Family = "process" | "file" | "network" | "channel" | "person";

export interface Palette {
  background: string;
  foreground: string;
  muted: string;
  line: string;
  frame: string;
  accent: string;
  alarm: string;
  families: Record<Family, { fill: string; stroke: string }>;
}

export const PALETTES: Record<Theme, Palette> = {
  light: {
    background: "#ffffff",
    foreground: "#17202e",
    muted: "#505c70",
    line: "#8590a3",
    frame: "#c5ccd8",
    accent: "#2457c5",
    alarm: "#b3261e",
    families: {
      process: { fill: "#e9f0fe", stroke: "#5580d6" },
      file: { fill: "#fdf6e3", stroke: "#b38a1f" },
      network: { fill: "#e2f6ef", stroke: "#24916d" },
      channel: { fill: "#f0f2f6", stroke: "#7d889b" },
      person: { fill: "#f5ebfc", stroke: "#9a5fc4" },
    },
  },
  dark: {
    background: "#141922",
    foreground: "#e8ecf3",
    muted: "#aab4c5",
    line: "#6f7b90",
    frame: "#3a4456",
    accent: "#8db1ff",
    alarm: "#ff9a90",
    families: {
      process: { fill: "#1d2c4b", stroke: "#6d95e6" },
      file: { fill: "#352d17", stroke: "#c9a13c" },
      network: { fill: "#14352c", stroke: "#3fb58d" },
      channel: { fill: "#262d3a", stroke: "#8793a8" },
      person: { fill: "#31223f", stroke: "#b481dc" },
    },
  },
};

export const MONO_FONT = '"DejaVu Sans Mono", Menlo, Consolas, "Liberation Mono", monospace';
export const SANS_FONT = 'system-ui, "Segoe UI", "Liberation Sans", sans-serif';

/**
 * Returns a shape's SVG path, centred on the origin. `w` and `h` are half its width and height, and
 * `c` is the size of a corner.
 */
type OutlinePath = (w: number, h: number, c: number) => string;

const polygon = (...points: number[]): string => `M${points.join(" ")}Z`;
const roundedRect = (w: number, h: number, r: number): string =>
  `M${r - w} ${-h}H${w - r}a${r} ${r} 0 0 1 ${r} ${r}V${h - r}a${r} ${r} 0 0 1 ${-r} ${r}` +
  `H${r - w}a${r} ${r} 0 0 1 ${-r} ${-r}V${r - h}a${r} ${r} 0 0 1 ${r} ${-r}Z`;

export const SHAPES: Record<Kind, { family: Family; outline: OutlinePath }> = {
  process: { family: "process", outline: (w, h, c) => roundedRect(w, h, 0.7 * c) },
  unit: {
    family: "process",
    outline: (w, h, c) =>
      `${roundedRect(w, h, c / 4)}M${0.7 * c - w} ${-h}V${h}M${w - 0.7 * c} ${-h}V${h}`,
  },
  file: {
    family: "file",
    outline: (w, h, c) =>
      `${polygon(-w, -h, w - c, -h, w, c - h, w, h, -w, h)}M${w - c} ${-h}v${c}h${c}`,
  },
  folder: {
    family: "file",
    outline: (w, h, c) =>
      polygon(-w, -h, -w / 3, -h, c / 2 - w / 3, c / 3 - h, w, c / 3 - h, w, h, -w, h),
  },
  socket: {
    family: "network",
    outline: (w, h, c) => polygon(-w, 0, c - w, -h, w - c, -h, w, 0, w - c, h, c - w, h),
  },
  port: {
    family: "network",
    outline: (w, h, c) => polygon(c - w, 0, -w, -h, w, -h, w - c, 0, w, h, -w, h),
  },
  pipe: { family: "channel", outline: (w, h) => roundedRect(w, h, h) },
  ipc: { family: "channel", outline: (w, h, c) => polygon(c - w, -h, w, -h, w - c, h, -w, h) },
  memory: { family: "channel", outline: (w, h) => polygon(-w, -h, w, -h, w, h, -w, h) },
  terminal: { family: "channel", outline: (w, h, c) => polygon(-w, -h, w, -h, w - c, h, c - w, h) },
  device: { family: "channel", outline: (w, h, c) => polygon(c - w, -h, w - c, -h, w, h, -w, h) },
  kernel: {
    family: "channel",
    outline: (w, h, c) => polygon(-w, -h, w - c, -h, w, 0, w - c, h, -w, h, c - w, 0),
  },
  user: {
    family: "person",
    outline: (w, h, c) =>
      polygon(c - w, -h, w - c, -h, w, c - h, w, h - c, w - c, h, c - w, h, -w, h - c, -w, c - h),
  },
  login: {
    family: "person",
    outline: (w, h, c) => polygon(-w, -h, w - c, -h, w, 0, w - c, h, -w, h),
  },
};
