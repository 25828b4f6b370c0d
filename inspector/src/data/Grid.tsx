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
  /** The user has come to the header, and may sort. */
  onApproach: () => void;
  /** A row was opened whose values the kernel may have at more length. */
  onShortened: () => void;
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

function placeOf({ target }: React.SyntheticEvent): Place | null {
  const key = (target as Element).closest<HTMLElement>('[role=grid] [data-key]')?.dataset.key;
  const [row, column] = key?.split(',').map(Number) ?? [];
  return row === undefined || column === undefined ? null : [row, column];
}

function cell(place: Place, column: Column | undefined, isCurrent: boolean) {
  return {
    'data-key': place.join(),
    className: column && isNumber(column) ? 'bc-number' : undefined,
    tabIndex: isCurrent ? 0 : -1,
  };
}

interface LineProps {
  columns: Column[];
  row: Row;
  place: number;
  /** The column that has the focus, if this row does. */
  current: number | null;
  isOpened: boolean;
  isCutShort: boolean;
}

/** A move of the focus draws only two rows again. */
const Line = React.memo(({ columns, row, place, current, isOpened, isCutShort }: LineProps) => (
  <tr aria-selected={isOpened}>
    <td className="bc-index" aria-hidden={!isCutShort}>
      {isCutShort && <span className="bc-cut">cut short </span>}
      {thousands(row.index + 1)}
    </td>
    {row.cells.map((text, at) => (
      <td key={at} {...cell([place, at], columns[at], at === current)} role="gridcell">
        <Value text={text} />
      </td>
    ))}
    <td className="bc-rest" aria-hidden="true" />
  </tr>
));

export function Grid(props: Props) {
  const { title, page, sort, onSort, onTurn, onApproach, onShortened, followsEnd } = props;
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
      if (rows[row]?.cells.some((text) => text?.endsWith('…'))) {
        onShortened();
      }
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
  const open = (event: React.MouseEvent) => {
    const place = placeOf(event);
    if (place) {
      activate(place);
    }
  };

  const firstIndex = rows[0]?.index;
  React.useLayoutEffect(() => {
    scroller.current?.scrollTo({ top: followsEnd ? scroller.current.scrollHeight : 0 });
  }, [followsEnd, firstIndex, rows.length]);

  const detail = rows.find((it) => it.index === opened);
  return (
    <div className="bc-grid">
      <div className="bc-scroller" ref={scroller}>
        <table
          role="grid"
          aria-label={title}
          aria-readonly="true"
          onKeyDown={onKeyDown}
          onFocus={(event) => setPlace(placeOf(event) ?? wanted)}
        >
          <thead onPointerEnter={onApproach} onFocus={onApproach}>
            <tr>
              <td className="bc-index" aria-hidden="true" />
              {columns.map((it, at) => {
                const direction = sort?.descending ? 'descending' : 'ascending';
                const isSorted = sort?.column === it.name;
                return (
                  <th
                    key={at}
                    {...cell([-1, at], it, row === -1 && at === column)}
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
          <tbody onDoubleClick={open}>
            {rows.map((it, place) => (
              <Line
                key={place}
                columns={columns}
                row={it}
                place={place}
                current={place === row ? column : null}
                isOpened={it.index === opened}
                isCutShort={cutShortFrom !== null && it.index >= cutShortFrom}
              />
            ))}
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
