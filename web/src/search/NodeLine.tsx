// One node in the search results or suggestions: its icon, its name, where it is, and its time.

import type { ReactNode } from "react";
import type { Node } from "../api/types";
import { Glyph } from "../graph/NodeShape";
import { Time } from "../time/Time";
import { captionOf } from "../trace/labels";

export function NodeLine({ node }: { node: Node }): ReactNode {
  const { title, subtitle } = captionOf(node);
  const name = node.kind === "process" ? `${title} ${subtitle}` : (node.path ?? node.label);
  const details = [
    node.pid != null && `pid ${node.pid}`,
    node.user,
    node.deleted && "deleted",
    node.host,
    node.container?.slice(0, 12),
  ];
  return (
    <>
      <Glyph kind={node.kind} />
      <span className="recorded clamped grow">{name}</span>
      <span className="muted nowrap">{details.filter(Boolean).join(" · ")}</span>
      <span className="muted start-time">{node.start && <Time value={node.start} />}</span>
    </>
  );
}
