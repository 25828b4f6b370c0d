/** What a chart shows, and what is worth showing first. */

import { isNumber } from '../format';
import type { Channels, Overview, Summary } from '../protocol';

export const MEASURES = ['mean', 'sum', 'min', 'max', 'points'] as const;
export type Measure = (typeof MEASURES)[number];
export type Choices = Channels & { measure: Measure };

const WINDOW_COLUMNS = ['event_time', 'window_start', 'window_end', 'pane_timing', 'pane_index'];

export function ofColumn(x: string): Choices {
  return { x, y: null, colour: null, facet: null, measure: 'mean' };
}

/** A time line for windowed data, else values by key, else two numbers, else how the first is spread. */
export function firstChoices({ columns, rows, width }: Overview, windowInfo: boolean): Choices {
  const hasValues = (column: Summary | undefined) => column && column.missing < rows;
  const ownCount = windowInfo ? width - WINDOW_COLUMNS.length : width;
  const own = columns.slice(0, ownCount).filter(hasValues);
  const [eventTime, windowStart] = columns.slice(ownCount).map((it) => (hasValues(it) ? it : null));
  const [key, value] = own.length === 2 && own[0]?.name === 'key' ? own : [];
  // Numbers that no two rows share are mostly ids.
  const numbers = own.filter(isNumber).filter((it) => it !== key);
  const amounts = numbers.filter((it) => it.kind === 'float' || it.distinct < 0.9 * rows);
  const isFew = (it: Summary) => !isNumber(it) && it.kind !== 'time' && it.distinct <= 8;
  const colour = own.find((it) => isFew(it) && it.distinct > 1)?.name ?? null;
  const time = windowStart ?? eventTime;
  const y = (amounts[0] ?? numbers[0])?.name ?? null;
  if (time) {
    return { ...ofColumn(time.name), y: windowStart ? y : null, colour: key?.name ?? colour };
  }
  if (key && value && isNumber(value)) {
    return { ...ofColumn(key.name), y: value.name };
  }
  const [first, second] = amounts.filter((it) => it.distinct > 12);
  if (first && second) {
    return { ...ofColumn(first.name), y: second.name, colour, measure: 'points' };
  }
  return ofColumn((amounts[0] ?? own[0] ?? columns[0])?.name ?? '');
}
