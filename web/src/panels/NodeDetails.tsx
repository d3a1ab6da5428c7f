import { ArrowDown, ArrowUp, Crosshair, EyeOff, Pin, Route } from "lucide-react";
import type { ReactNode } from "react";
import type { Fold, Node } from "../api/types";
import { Glyph } from "../graph/NodeShape";
import { zone } from "../preferences";
import { count } from "../text";
import { expand, hide, openFold, togglePin } from "../trace/actions";
import { KINDS, rolesOf } from "../trace/names";
import type { Stage } from "../trace/stage";
import { storyOf } from "../trace/view";
import { Copy, Link } from "../ui/Controls";
import { Fields } from "../ui/Fields";
import { fieldsOf } from "./fields";
import { History } from "./History";

const REASONS: Record<Fold["reason"], [string, string?]> = {
  minor: ["minor node"],
  repeated: ["repeat"],
  routine: ["routine node"],
  pipes: ["pipe"],
  forks: ["fork"],
  targets: ["more target"],
};

function Folds({ folds }: { folds: Fold[] }): ReactNode {
  if (folds.length === 0) return null;
  return (
    <section>
      <h2>Folded here</h2>
      <ul className="plain folds">
        {folds.map(({ id, nodes, reason, behind, exits, example }) => (
          <li key={id} className="row">
            <p className="grow">
              {count(nodes, ...REASONS[reason])}
              {behind > 0 && `, with ${count(behind, "more", "more")} behind`}
              {exits > 0 && `, and ${count(exits, "way", "ways")} out of the host`}
              <span className="recorded muted">{example}</span>
            </p>
            <button
              aria-label={`Open ${count(nodes, ...REASONS[reason])}`}
              onClick={() => openFold(id)}
            >
              Open
            </button>
          </li>
        ))}
      </ul>
    </section>
  );
}

export function NodeDetails({ stage, node }: { stage: Stage; node: Node }): ReactNode {
  const [{ scene, pinned }, { id }] = [stage, node];
  const marks = rolesOf(node, scene.roots, scene.rootCauses);
  if (node.deleted) marks.push("deleted");
  if (node.guessed) marks.push("guessed");
  return (
    <>
      <header>
        <h2 className="subject">
          <Glyph kind={node.kind} />
          <span className="recorded">{node.label}</span>
          <Copy what="as JSON" text={() => JSON.stringify(node, null, 2)} />
        </h2>
        <p className="muted">{[KINDS[node.kind], ...marks].join(" · ")}</p>
      </header>
      <div className="actions">
        <button onClick={() => expand(stage, id, "back")}>
          <ArrowUp /> Expand causes
        </button>
        <button onClick={() => expand(stage, id, "forward")}>
          <ArrowDown /> Expand effects
        </button>
        <button aria-pressed={stage.pathStart === id} onClick={() => stage.startPath(id)}>
          <Route /> Path to…
        </button>
        <button onClick={() => togglePin(stage, id)}>
          <Pin /> {pinned.has(id) ? "Unpin" : "Pin"}
        </button>
        <button onClick={() => hide(id)}>
          <EyeOff /> Hide
        </button>
        <Link className="button" to={storyOf(id)}>
          <Crosshair /> Trace this
        </Link>
      </div>
      <Folds
        folds={scene.folds.filter((fold) => (fold.node ? fold.node === id : scene.roots.has(id)))}
      />
      <Fields of={fieldsOf(node, zone.use())} />
      <History stage={stage} node={node} />
    </>
  );
}
