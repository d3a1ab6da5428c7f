// A list of labelled values, each with a button that copies it.

import type { ReactNode } from "react";
import { CopyButton } from "./Controls";

export type Field = [name: string, value: string];

export function Fields({ fields }: { fields: Field[] }): ReactNode {
  return (
    <dl className="fields">
      {fields.map(([name, value]) => (
        <div key={name}>
          <dt>{name}</dt>
          <dd>
            <span className="recorded">{value}</span>
            <CopyButton subject={name.toLowerCase()} text={value} />
          </dd>
        </div>
      ))}
    </dl>
  );
}
