/** Pans and zooms a drawing within its frame. The wheel pans, and with Ctrl or a pinch it zooms. */

import { select, type Selection } from 'd3-selection';
import { zoom, zoomIdentity, zoomTransform, type D3ZoomEvent } from 'd3-zoom';
import type { Place } from './layout';

/** Below this the text cannot be read, so a large graph opens on its start rather than whole. */
const READABLE = 0.55;
const MARGIN = 24;

export class Camera {
  private readonly zoom = zoom<HTMLElement, unknown>().scaleExtent([0.03, 2.5]).clickDistance(4);
  private readonly selection: Selection<HTMLElement, unknown, null, undefined>;
  /** Whether the user has chosen what to look at. */
  hasMoved = false;

  constructor(
    private readonly frame: HTMLElement,
    drawing: HTMLElement,
  ) {
    this.zoom
      .filter((event: MouseEvent) => (event.type === 'wheel' ? event.ctrlKey : !event.button))
      .on('zoom', ({ transform: { x, y, k }, sourceEvent }: D3ZoomEvent<HTMLElement, unknown>) => {
        this.hasMoved ||= sourceEvent !== null;
        drawing.style.transform = `translate(${Math.round(x)}px, ${Math.round(y)}px) scale(${k})`;
        drawing.style.setProperty('--bc-zoom', String(k));
        drawing.dataset.far = String(k < 0.5);
      });
    this.selection = select(frame).call(this.zoom).on('dblclick.zoom', null);
    const pan = (event: WheelEvent) => {
      event.preventDefault();
      if (!event.ctrlKey) {
        this.pan(-event.deltaX, -event.deltaY);
      }
    };
    frame.addEventListener('wheel', pan, { passive: false });
  }

  scale(by: number): void {
    this.hasMoved = true;
    this.zoom.scaleBy(this.selection, by);
  }

  /** `start` is what to open on, if the whole is too large to read. */
  fit({ width, height }: { width: number; height: number }, start?: Place): void {
    const { clientWidth, clientHeight } = this.frame;
    this.hasMoved = !start;
    const whole = Math.min(1, clientWidth / width, clientHeight / height);
    const k =
      start && whole < READABLE ? Math.max(READABLE, Math.min(1, clientWidth / width)) : whole;
    const middle = start && width * k > clientWidth ? start.left + start.width / 2 : width / 2;
    const transform = zoomIdentity.translate(clientWidth / 2 - middle * k, 0).scale(k);
    this.zoom.transform(this.selection, transform);
  }

  /** Pans as little as will bring the place into view. */
  reveal({ left, top, width, height }: Place): void {
    const { x, y, k } = zoomTransform(this.frame);
    const shift = (start: number, size: number, room: number) =>
      Math.max(MARGIN - start, Math.min(0, room - MARGIN - start - size));
    this.pan(
      shift(x + left * k, width * k, this.frame.clientWidth),
      shift(y + top * k, height * k, this.frame.clientHeight),
    );
  }

  private pan(x: number, y: number): void {
    const { k } = zoomTransform(this.frame);
    this.hasMoved = true;
    this.zoom.translateBy(this.selection, x / k, y / k);
  }
}
