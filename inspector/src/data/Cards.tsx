/** The overview: a card for each column. */

import * as React from 'react';
import { counted, figure, oneLine, percent, thousands } from '../format';
import type { Bins, Overview, Summary } from '../protocol';

interface Props {
  overview: Overview;
  /** Absent if the overview is static. */
  onExplore?: (column: string) => void;
}

export function Cards({ overview, onExplore }: Props) {
  const { columns, rows, width } = overview;
  return (
    <div className="bc-cards" tabIndex={onExplore ? undefined : 0}>
      {columns.map((column, at) => (
        <Card key={at} column={column} rows={rows} onExplore={onExplore} />
      ))}
      {columns.length < width && (
        <p className="bc-faint">
          These are the first {columns.length} of {counted(width, 'column')}.
        </p>
      )}
    </div>
  );
}

function Card({
  column,
  rows,
  onExplore,
}: { column: Summary; rows: number } & Omit<Props, 'overview'>) {
  const { name, missing, histogram, range, top } = column;
  return (
    <section className="bc-card" aria-label={name}>
      <header>
        {onExplore ? (
          <button title={`Explore ${name}`} onClick={() => onExplore(name)}>
            {oneLine(name)}
          </button>
        ) : (
          <strong title={name}>{oneLine(name)}</strong>
        )}
        <code>{column.type}</code>
      </header>
      <p className="bc-facts">
        <span>
          {column.isEstimate && 'about '}
          {thousands(column.distinct)} distinct
        </span>
        <span className={missing > 0 ? 'bc-missing' : undefined}>
          {thousands(missing)} missing{missing > 0 && ` (${percent(missing, rows)})`}
        </span>
      </p>
      {histogram && <Histogram column={column} bins={histogram[0]} counts={histogram[1]} />}
      {top.length > 0 && <Top column={column} />}
      {range && column.distinct > 1 && (
        <p className="bc-facts bc-ends">
          {range.map((end, at) => (
            <span key={at} title={`${at ? 'Greatest' : 'Least'}: ${end}`}>
              {end}
            </span>
          ))}
        </p>
      )}
      {histogram && (column.odd > 0 || column.kind !== 'time') && (
        <p className="bc-facts">
          {column.kind !== 'time' && column.mean !== null && (
            <span>mean {figure(column.mean)}</span>
          )}
          {column.odd > 0 && <span className="bc-missing">{thousands(column.odd)} not finite</span>}
        </p>
      )}
      {!histogram && top.length === 0 && (
        <p className="bc-no-rows">{missing < rows ? 'Too close together to draw' : 'No values'}</p>
      )}
    </section>
  );
}

function Histogram({ column, bins, counts }: { column: Summary; bins: Bins; counts: number[] }) {
  const most = Math.max(...counts);
  const bound = (bin: number) => {
    const at = bins.start + bin * bins.width;
    return column.kind === 'time' ? new Date(at).toISOString() : figure(at);
  };
  const span = (bin: number) =>
    column.kind === 'integer' && bins.width === 1
      ? bound(bin)
      : `${bound(bin)} to under ${bound(bin + 1)}`;
  return (
    <div className="bc-histogram" role="img" aria-label={`Histogram of ${column.name}`}>
      {counts.map((count, bin) => (
        <div key={bin} title={`${span(bin)}: ${counted(count, 'row')}`}>
          {count > 0 && <div style={{ height: `${(100 * count) / most}%` }} />}
        </div>
      ))}
    </div>
  );
}

function Top({ column }: { column: Summary }) {
  const most = column.top[0]?.[1] ?? 1;
  return (
    <>
      <ol className="bc-top">
        {column.top.map(([value, count], at) => (
          <li key={at} title={value} style={{ backgroundSize: `${(100 * count) / most}% 100%` }}>
            <span>{value === '' ? <i className="bc-null">empty</i> : oneLine(value)}</span>
            <span>{thousands(count)}</span>
          </li>
        ))}
      </ol>
      {column.isEstimate && <p className="bc-facts">picked from a sample, counted in full</p>}
    </>
  );
}
