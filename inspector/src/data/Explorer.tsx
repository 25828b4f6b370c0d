/** A chart, and the choices of its x, y, colour and facet. */

import * as React from 'react';
import { Choice } from '../controls';
import { isNumber, oneLine } from '../format';
import { useModule, useWidth } from '../hooks';
import type { Chart, Column } from '../protocol';
import { MEASURES, type Choices, type Measure } from './choices';
import { classColour, classesOf, className, marksOf } from './marks';

const loadPlot = () => import('./plot');

interface Props {
  columns: Column[];
  choices: Choices;
  chart: Chart | null;
  onChoices: (choices: Choices) => void;
}

export function Explorer({ columns, choices, chart, onChoices }: Props) {
  const names = columns.map((it) => it.name);
  const numbers = columns.filter(isNumber).map((it) => it.name);
  const channel = (key: 'x' | 'y' | 'colour' | 'facet', options: (string | null)[]) => (
    <Choice
      label={key}
      showsLabel
      options={options}
      value={choices[key]}
      describe={(it) => (it === null ? (key === 'y' ? '(count rows)' : '(none)') : oneLine(it, 40))}
      onChange={(it) => onChoices({ ...choices, [key]: it })}
    />
  );
  return (
    <div className="bc-explorer">
      <div className="bc-bar bc-channels">
        {channel('x', names)}
        {channel('y', [null, ...numbers])}
        {choices.y !== null && (
          <Choice
            label="as"
            showsLabel
            options={MEASURES}
            value={choices.measure}
            onChange={(measure) => onChoices({ ...choices, measure })}
          />
        )}
        {channel('colour', [null, ...names])}
        {channel('facet', [null, ...names])}
      </div>
      {chart && <Figure chart={chart} measure={choices.measure} />}
    </div>
  );
}

function Figure({ chart, measure }: { chart: Chart; measure: Measure }) {
  const canvas = React.useRef<HTMLDivElement>(null);
  const [width, plot] = [useWidth(canvas), useModule(loadPlot)];
  const marks = React.useMemo(() => marksOf(chart, measure), [chart, measure]);
  React.useLayoutEffect(() => {
    const canDraw = plot && width > 0 && marks.marks.length > 0;
    canvas.current?.replaceChildren(...(canDraw ? [plot.draw(marks, width)] : []));
  }, [plot, marks, width]);
  const { colour } = chart;
  const classes = classesOf(marks.marks, 'colour');
  return (
    <figure className="bc-figure">
      <figcaption>
        {marks.isSampled && <span className="bc-badge">sampled</span>}
        {marks.notes.join(' ')}
      </figcaption>
      {colour && classes.length > 0 && (
        <ul className="bc-legend" aria-label={`Colours of ${colour.name}`}>
          {classes.map((index) => (
            <li key={index}>
              <span style={{ background: classColour(colour, index) }} />
              {oneLine(className(colour, index), 48)}
            </li>
          ))}
        </ul>
      )}
      <div ref={canvas} role="img" aria-label={`${marks.title} by ${chart.x.name}`} />
      {marks.marks.length === 0 && <p className="bc-no-rows">Nothing to draw</p>}
    </figure>
  );
}
