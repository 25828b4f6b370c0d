/** A page of rows. The arrow keys move among its cells, and Enter sorts or opens a row. */

import * as React from 'react';
import { Button, focusKey, Icon, onKeys } from '../controls';
import { isNumber, oneLine, thousands } from '../format';
import type { Column, Page, Row, Sort } from '../protocol';

interface Props {
  title: string;
  page: Page;
  sort: Sort | null;
  /** Absent if the table is static. */
  onSort?: (sort: Sort | null) => void;
  onTurn?: (pages: number) => void;
  onApproach: () => void;
  followsEnd: boolean;
}

/** The header is row -1. */
type Place = readonly [row: number, column: number];

function Value({ text }: { text: string | null }) {
  return text === null ? <i className="bc-null">null</i> : <>{oneLine(text)}</>;
}

function nextSort(sort: Sort | null, column: string): Sort | null {
  if (sort?.column !== column) {
    return { column, descending: false };
  }
  return sort.descending ? null : { column, descending: true };
}

export function Grid({ title, page, sort, onSort, onTurn, onApproach, followsEnd }: Props) {
  const { columns, rows, cutShortFrom } = page;
  const scroller = React.useRef<HTMLDivElement>(null);
  const [wanted, setPlace] = React.useState<Place>([-1, 0]);
  const [opened, setOpened] = React.useState<number | null>(null);
  const clamp = ([row, column]: Place): Place => [
    Math.max(-1, Math.min(row, rows.length - 1)),
    Math.max(0, Math.min(column, columns.length - 1)),
  ];
  const [row, column] = clamp(wanted);
  const go = (place: Place) => () => focusKey(scroller.current, clamp(place).join());
  const activate = ([row, column]: Place) => {
    const index = rows[row]?.index;
    if (index !== undefined) {
      setOpened(opened === index ? null : index);
    } else if (columns[column]) {
      onSort?.(nextSort(sort, columns[column].name));
    }
  };
  const onKeyDown = onKeys({
    ArrowUp: go([row - 1, column]),
    ArrowDown: go([row + 1, column]),
    ArrowLeft: go([row, column - 1]),
    ArrowRight: go([row, column + 1]),
    Home: go([row, 0]),
    End: go([row, Infinity]),
    PageUp: () => onTurn?.(-1),
    PageDown: () => onTurn?.(1),
    Enter: () => activate([row, column]),
    ' ': () => activate([row, column]),
    ...(opened !== null && { Escape: () => setOpened(null) }),
  });
  const cell = (place: Place, of: Column | undefined) => ({
    'data-key': place.join(),
    className: of && isNumber(of) ? 'bc-number' : undefined,
    tabIndex: place[0] === row && place[1] === column ? 0 : -1,
    onFocus: () => setPlace(place),
  });

  const firstIndex = rows[0]?.index;
  React.useLayoutEffect(() => {
    scroller.current?.scrollTo({ top: followsEnd ? scroller.current.scrollHeight : 0 });
  }, [followsEnd, firstIndex, rows.length]);

  const detail = rows.find((it) => it.index === opened);
  return (
    <div className="bc-grid">
      <div className="bc-scroller" ref={scroller}>
        <table role="grid" aria-label={title} aria-readonly="true" onKeyDown={onKeyDown}>
          <thead onPointerEnter={onApproach} onFocus={onApproach}>
            <tr>
              <td className="bc-index" aria-hidden="true" />
              {columns.map((it, at) => {
                const direction = sort?.descending ? 'descending' : 'ascending';
                const isSorted = sort?.column === it.name;
                return (
                  <th
                    key={at}
                    {...cell([-1, at], it)}
                    role="columnheader"
                    aria-sort={isSorted ? direction : onSort && 'none'}
                    title={it.name}
                    onClick={() => activate([-1, at])}
                  >
                    <span className="bc-column-name">
                      <span>{oneLine(it.name)}</span>
                      {isSorted && <Icon name={direction} />}
                    </span>
                    <small>{it.type}</small>
                  </th>
                );
              })}
              <td className="bc-rest" aria-hidden="true" />
            </tr>
          </thead>
          <tbody>
            {rows.map(({ index, cells }, place) => {
              const isCutShort = cutShortFrom !== null && index >= cutShortFrom;
              return (
                <tr
                  key={place}
                  aria-selected={index === opened}
                  onDoubleClick={() => activate([place, 0])}
                >
                  <td className="bc-index" aria-hidden={!isCutShort}>
                    {isCutShort && <span className="bc-cut">cut short </span>}
                    {thousands(index + 1)}
                  </td>
                  {cells.map((text, at) => (
                    <td key={at} {...cell([place, at], columns[at])} role="gridcell">
                      <Value text={text} />
                    </td>
                  ))}
                  <td className="bc-rest" aria-hidden="true" />
                </tr>
              );
            })}
          </tbody>
        </table>
        {rows.length === 0 && (
          <p className="bc-no-rows">{page.total > 0 ? 'No rows match' : 'No rows'}</p>
        )}
      </div>
      {detail && <Detail columns={columns} row={detail} onClose={() => setOpened(null)} />}
    </div>
  );
}

/** One row's values at full length. */
function Detail({ columns, row, onClose }: { columns: Column[]; row: Row; onClose: () => void }) {
  const title = `Row ${thousands(row.index + 1)}`;
  return (
    <section className="bc-detail" aria-label={title} onKeyDown={onKeys({ Escape: onClose })}>
      <header>
        <strong>{title}</strong>
        <Button icon="close" label="Close the row" onClick={onClose} />
      </header>
      <dl tabIndex={0}>
        {columns.map((column, at) => (
          <React.Fragment key={at}>
            <dt>{oneLine(column.name)}</dt>
            <dd>{row.cells[at] ?? <Value text={null} />}</dd>
          </React.Fragment>
        ))}
      </dl>
    </section>
  );
}
