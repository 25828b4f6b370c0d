/** A grid, and the buttons that turn its pages. */

import * as React from 'react';
import { Button, Choice } from '../controls';
import { thousands } from '../format';
import type { Page, Sort } from '../protocol';
import { Grid } from './Grid';

/** Without an offset, the last rows, which follow a stream as it grows. */
export interface Paging {
  offset: number | null;
  limit: number;
}

interface Props {
  title: string;
  page: Page;
  paging: Paging;
  sort: Sort | null;
  isStatic: boolean;
  isLive: boolean;
  onPaging: (paging: Paging) => void;
  onSort: (sort: Sort | null) => void;
  onApproach: () => void;
  onShortened: () => void;
}

const SIZES = [20, 100, 500];

export function Rows(props: Props) {
  const { title, page, paging, sort, isStatic, isLive, onPaging, onSort, onApproach } = props;
  const { limit } = paging;
  const end = page.offset + page.rows.length;
  const isOpenEnded = page.isLowerBound && !isLive && paging.offset !== null;
  const hasEarlier = page.offset > 0 || (page.skipped > 0 && !isLive);
  const hasLater = end < page.matches || isOpenEnded;
  const turnTo = (offset: number | null) => onPaging({ offset, limit });
  const turn = (pages: number) => {
    if (pages > 0 ? hasLater : hasEarlier) {
      turnTo(Math.max(0, page.offset + (isLive ? 0 : page.skipped) + pages * limit));
    }
  };
  const first = page.matches === page.total - page.skipped ? page.skipped : 0;
  const range = `${thousands(first + page.offset + 1)}–${thousands(first + end)}`;
  const sizes = [...new Set([...SIZES, limit])].sort((a, b) => a - b);
  return (
    <>
      <Grid
        title={title}
        page={page}
        sort={sort}
        onSort={isStatic ? undefined : onSort}
        onTurn={isStatic ? undefined : turn}
        onApproach={onApproach}
        onShortened={props.onShortened}
        followsEnd={paging.offset === null}
      />
      {(hasEarlier || hasLater || page.rows.length > 20) && page.rows.length > 0 && (
        <nav className="bc-pager" aria-label="Pages">
          {!isStatic && (
            <>
              <Button
                icon="first"
                label="First page"
                disabled={!hasEarlier}
                onClick={() => turnTo(0)}
              />
              <Button
                icon="back"
                label="Previous page"
                disabled={!hasEarlier}
                onClick={() => turn(-1)}
              />
            </>
          )}
          <span className="bc-range">
            {range} of {page.isLowerBound && 'at least '}
            {thousands(first + page.matches)}
          </span>
          {!isStatic && (
            <>
              <Button icon="next" label="Next page" disabled={!hasLater} onClick={() => turn(1)} />
              <Button
                icon="last"
                label="Last page"
                disabled={!hasLater}
                onClick={() => turnTo(null)}
              />
              <Choice
                label="Rows on a page"
                options={sizes}
                value={limit}
                describe={(size) => `${size} a page`}
                onChange={(limit) => onPaging({ ...paging, limit })}
              />
            </>
          )}
        </nav>
      )}
    </>
  );
}
