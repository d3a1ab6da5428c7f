// What nodes and edges are called.
import type { Edge, Kind, Node, Op } from "../api/types";

export const KINDS: Record<Kind, string> = {
  process: "Process",
  unit: "Unit",
  file: "File",
  folder: "Folder",
  socket: "Connection",
  port: "Port",
  pipe: "Pipe",
  ipc: "IPC",
  memory: "Memory",
  terminal: "Terminal",
  device: "Device",
  kernel: "Kernel code",
  user: "User",
  login: "Login",
};

function quoted(word: string): string {
  return /^[^\s'"*?;&|<>$`()]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
}

export function commandLine(words: string[]): string {
  return words.map(quoted).join(" ");
}

/** In a sentence. */
export function nameOf(node: Node): string {
  if (node.pid != null) return `${node.label} (pid ${node.pid})`;
  return (node.kind === "socket" ? node.remote : node.path) ?? node.label;
}

/** A heading, and a line below it. A process chooses its first argument, so that is not its name. */
export function captionOf(node: Node): [string, string] {
  if (node.kind === "process") return [node.label, commandLine(node.argv?.slice(1) ?? [])];
  if (node.kind === "socket" && node.remote) {
    return [node.remote, node.local ? `local ${node.local}` : (node.protocol ?? "")];
  }
  return [node.label, node.path?.slice(0, node.path.lastIndexOf("/") + 1) ?? ""];
}

const ENTRIES = { remote: "entry point", login: "login", executable: "new code" };

/** Why it stands out. */
export function rolesOf(node: Node, roots: Set<string>, rootCauses: Set<string>): string[] {
  const roles = [
    roots.has(node.id) && "target",
    rootCauses.has(node.id) && "root cause",
    node.entry && (node.entry === "executable" || !rootCauses.has(node.id)) && ENTRIES[node.entry],
    node.exit && !node.entry && "way out",
    node.anomalous && "anomalous",
  ];
  return roles.filter((role) => typeof role === "string");
}

/** Each reads from the cause to the effect. */
const VERBS: Record<Op, string> = {
  read: "was read by",
  write: "wrote",
  receive: "gave data to",
  send: "sent to",
  copy: "was copied in the kernel to",
  map: "shared mapped memory with",
  fork: "started",
  exec: "was run as",
  connect: "opened",
  accept: "was accepted by",
  create: "created",
  truncate: "emptied",
  rename: "renamed",
  link: "made a link to",
  symlink: "made the symlink",
  unlink: "deleted",
  chmod: "changed the mode of",
  chown: "changed the owner of",
  run: "ran",
  unit: "worked as",
  store: "stored",
  load: "was loaded by",
  depend: "was needed by",
  signal: "signalled",
  ptrace: "shared memory or control with",
  attribute: "set attributes of",
  install: "loaded into the kernel",
  "copy-up": "was copied up to",
  deliver: "was delivered to",
  same: "is taken to be",
  login: "led to",
  pipe: "piped into",
};

export function verbOf({ op }: Edge, cause?: Node): string {
  const isByProcess = cause?.type === "process";
  if (op === "exec" && isByProcess) return "became";
  if (op === "copy" && isByProcess) return "copied to";
  if (op === "map") return isByProcess ? "could write through a mapping to" : "was mapped by";
  return VERBS[op];
}

/** How far an edge can be trusted. */
export function doubtsOf(edge: Edge): [string, string][] {
  const { imported, inferred, unverified, busy, through } = edge;
  const doubts: [unknown, string, string][] = [
    [imported, "imported", "Only an imported log shows this flow."],
    [inferred, "inferred", "No record shows this flow. The log shows only that it was possible."],
    [unverified, "unverified", "Its ends come from a name that the caller could have changed."],
    [busy, "busy", "The interval stands for a busy flow's events, whether or not they came."],
    [through?.length, "joined", "It goes through forks or pipes that the story has folded."],
  ];
  return doubts.flatMap(([applies, name, text]) => (applies ? [[name, text]] : []));
}
