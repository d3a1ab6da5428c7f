import { useMutation } from "@tanstack/react-query";
import { Download } from "lucide-react";
import type { ReactNode } from "react";
import type { Enriched } from "../api/types";
import { exported, type Format } from "../trace/question";
import type { Stage } from "../trace/stage";
import { Popover } from "../ui/Controls";
import { Failure, Loading } from "../ui/States";
import { download } from "./files";
import { png, svg } from "./picture";
import { report } from "./report";

const DATA: [Format, string, string][] = [
  ["json", "JSON", "json"],
  ["csv", "CSV", "csv"],
  ["prov", "PROV-JSON", "prov.json"],
  ["opm", "OPM XML", "xml"],
  ["dot", "Graphviz DOT", "dot"],
  ["markdown", "Markdown", "md"],
];

export function ExportMenu({ stage, alert }: { stage: Stage; alert?: Enriched }): ReactNode {
  const work = useMutation({ mutationFn: (job: () => Promise<void>) => job() });
  const save = (name: string, make: () => Blob | Promise<Blob>) => () =>
    work.mutate(async () => download(await make(), `backtrail-${name}`));
  const saveData = (format: Format, extension: string) => () =>
    work.mutate(async () => {
      for (const question of stage.questions) {
        download(await exported(question, format), `backtrail-${question.route}.${extension}`);
      }
    });
  const label = (
    <>
      <Download /> Export
    </>
  );
  return (
    <Popover className="end menu" label={label}>
      <span className="muted">What is shown</span>
      <button onClick={save("report.html", () => report(stage, alert))}>Report as HTML</button>
      <button onClick={save("graph.svg", () => svg(stage))}>Picture as SVG</button>
      <button onClick={save("graph.png", () => png(stage))}>Picture as PNG</button>
      <span className="muted">The trace, with its opened folds</span>
      {DATA.map(([format, name, extension]) => (
        <button key={format} onClick={saveData(format, extension)}>
          {name}
        </button>
      ))}
      {work.isPending && <Loading>Exporting…</Loading>}
      <Failure error={work.error} />
    </Popover>
  );
}
