// A table that shows its rows a page at a time.

import type { ComponentProps, ReactNode } from "react";
import { Paged } from "./Paged";

type Props<T> = Pick<ComponentProps<"table">, "className" | "aria-label"> & {
  columns: string[];
  items: T[];
  pageSize: number;
  renderRow: (item: T, index: number) => ReactNode;
};

export function Table<T>({
  columns,
  items,
  pageSize,
  renderRow,
  ...attributes
}: Props<T>): ReactNode {
  return (
    <Paged items={items} pageSize={pageSize}>
      {(shownItems) => (
        <table {...attributes}>
          <thead>
            <tr>
              {columns.map((name) => (
                <th key={name}>{name}</th>
              ))}
            </tr>
          </thead>
          <tbody>{shownItems.map(renderRow)}</tbody>
        </table>
      )}
    </Paged>
  );
}
