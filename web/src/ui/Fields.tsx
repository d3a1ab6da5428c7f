import type { ReactNode } from "react";
import { Copy } from "./Controls";

export function Fields({ of }: { of: [string, string][] }): ReactNode {
  return (
    <dl className="fields">
      {of.map(([name, value]) => (
        <div key={name}>
          <dt>{name}</dt>
          <dd>
            <span className="recorded">{value}</span>
            <Copy what={name.toLowerCase()} text={value} />
          </dd>
        </div>
      ))}
    </dl>
  );
}
