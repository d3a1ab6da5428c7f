import type { ReactNode } from "react";
import type { Enriched } from "../api/types";
import type { Stage } from "../trace/stage";
import { change } from "../trace/view";
import { Choice } from "../ui/Controls";
import { Empty } from "../ui/States";
import { Case } from "./Case";
import { LinkDetails } from "./LinkDetails";
import { NodeDetails } from "./NodeDetails";
import { Story } from "./Story";

function Details({ stage }: { stage: Stage }): ReactNode {
  const key = stage.view.select ?? "";
  const [node, link] = [stage.scene.nodes.get(key), stage.scene.links.get(key)];
  if (node) return <NodeDetails key={key} stage={stage} node={node} />;
  if (link) return <LinkDetails key={key} stage={stage} link={link} />;
  return <Empty>Choose a node or a line to see what is known of it.</Empty>;
}

export function Side({ stage, alert }: { stage: Stage; alert?: Enriched }): ReactNode {
  const { panel, select } = stage.view;
  return (
    <aside className="side" aria-label="About the trace">
      <Choice
        look="tabs"
        label="Panel"
        value={panel}
        of={{ story: "In words", details: "Details", case: "Case" }}
        set={(chosen) => change({ panel: chosen }, "replace")}
      />
      <div className="scroll" key={panel === "details" ? select : panel} tabIndex={0}>
        {panel === "story" && <Story stage={stage} />}
        {panel === "details" && <Details stage={stage} />}
        {panel === "case" && <Case stage={stage} alert={alert} />}
      </div>
    </aside>
  );
}
