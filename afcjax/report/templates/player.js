// Plays what animation.py packs, interpolating the vorticity from the solver's cells to pixels.
(async () => {
  "use strict";
  const TIME_PER_SECOND = 2.5;
  const FULL_JET_LENGTH = 93;

  const data = JSON.parse(document.getElementById("player-data").textContent);
  const { width, height, corners, times } = data;

  function fromBase64(text) {
    const characters = atob(text);
    const bytes = new Uint8Array(characters.length);
    for (let i = 0; i < bytes.length; i++) bytes[i] = characters.charCodeAt(i);
    return bytes;
  }

  async function unpack(text, Integers) {
    if (!text) return new Integers();
    const stream = new Blob([fromBase64(text)]).stream().pipeThrough(new DecompressionStream("deflate"));
    const values = new Integers(await new Response(stream).arrayBuffer());
    for (let i = 1; i < values.length; i++) values[i] += values[i - 1];
    return values;
  }

  // From a row, which counts the frames of one panel after another, to the x and y of each point in pixels.
  function motion({ weights, shapes }) {
    const modes = new Float32Array(fromBase64(shapes).buffer);
    const size = modes.length / weights[0].length;
    return (row) => {
      const places = new Float32Array(size);
      weights[row % weights.length].forEach((weight, mode) => {
        for (let i = 0; i < size; i++) places[i] += weight * modes[mode * size + i];
      });
      return places;
    };
  }

  const pointsAt = motion(data.points);
  const marksAt = motion(data.marks);
  const cells = await unpack(data.cells, Int32Array);
  const colours = new Uint32Array(fromBase64(data.colours).buffer);
  const image = new ImageData(width, height);
  const pixels = new Uint32Array(image.data.buffer);

  // Each corner has x, y and shade, which is linear across the triangle.
  function fillTriangle(a, b, c) {
    if (a.y > b.y) return fillTriangle(b, a, c);
    if (b.y > c.y) return fillTriangle(a, c, b);
    const area = (b.x - a.x) * (c.y - a.y) - (c.x - a.x) * (b.y - a.y);
    if (!area) return;
    const byX = ((b.shade - a.shade) * (c.y - a.y) - (c.shade - a.shade) * (b.y - a.y)) / area;
    const byY = ((c.shade - a.shade) * (b.x - a.x) - (b.shade - a.shade) * (c.x - a.x)) / area;
    for (let y = Math.max(0, Math.ceil(a.y)); y < c.y && y < height; y++) {
      const one = crossing(a, c, y);
      const other = y < b.y ? crossing(a, b, y) : crossing(b, c, y);
      const end = Math.min(width, Math.max(one, other));
      for (let x = Math.max(0, Math.ceil(Math.min(one, other))); x < end; x++) {
        const shade = a.shade + byX * (x - a.x) + byY * (y - a.y);
        pixels[y * width + x] = colours[shade < 0 ? 0 : shade > 255 ? 255 : shade | 0];
      }
    }
  }

  const crossing = (from, to, y) => from.x + ((to.x - from.x) * (y - from.y)) / (to.y - from.y);

  // Each cell is a fan of triangles about its centre. `cells` lists every first corner, then every second, and so on.
  function paint(context, points, vorticity) {
    pixels.fill(colours[128]);
    const count = cells.length / corners;
    const ring = Array.from({ length: corners }, () => ({ x: 0.5, y: 0.5, shade: 0.5 }));
    for (let cell = 0; cell < count; cell++) {
      const centre = { x: 0, y: 0, shade: 0 };
      ring.forEach((corner, number) => {
        const point = cells[number * count + cell];
        corner.x = points[2 * point] - 0.5;
        corner.y = points[2 * point + 1] - 0.5;
        corner.shade = 128 + (128 / data.levels) * vorticity[point * times.length];
        centre.x += corner.x / corners;
        centre.y += corner.y / corners;
        centre.shade += corner.shade / corners;
      });
      ring.forEach((corner, number) => fillTriangle(centre, corner, ring[(number + 1) % corners]));
    }
    context.putImageData(image, 0, 0);
  }

  // An arrow along the x axis, which is the way that the jet blows.
  function arrow(velocity) {
    const length = Math.abs(velocity) * FULL_JET_LENGTH;
    if (!(length > 1.5)) return "";
    const head = Math.min(26, 0.7 * length);
    const wing = 0.5 * head;
    const shaft = 0.16 * head;
    const [tail, neck, tip] = velocity > 0 ? [0, length - head, length] : [length, head, 0];
    return `M${tail} ${shaft}H${neck}V${wing}L${tip} 0L${neck} ${-wing}V${-shaft}H${tail}Z`;
  }

  function mark(stage, places, velocities) {
    const marks = Array.from({ length: places.length / 2 }, (_, i) => [places[2 * i], places[2 * i + 1]]);
    const outlines = data.outlines.map((count) => `M${marks.splice(0, count).join(" ")}Z`);
    const jets = marks.splice(0, data.actuators);
    const ahead = marks.splice(0, data.actuators);
    stage.querySelector(".body").setAttribute("d", outlines.join(""));
    for (const dots of stage.querySelectorAll(".sensors")) dots.setAttribute("d", marks.map((at) => `M${at}h0`).join(""));
    stage.querySelectorAll(".jet").forEach((path, jet) => {
      const [x, y] = jets[jet];
      const degrees = (Math.atan2(ahead[jet][1] - y, ahead[jet][0] - x) * 180) / Math.PI;
      path.setAttribute("transform", `translate(${x} ${y}) rotate(${degrees})`);
      path.setAttribute("d", arrow(velocities[jet]));
    });
  }

  const player = document.getElementById("player");
  const [button, slider, clock] = player.querySelector(".controls").children;
  const panels = await Promise.all([...player.querySelectorAll(".stage")].map(async (stage, index) => {
    const canvas = Object.assign(stage.querySelector("canvas"), { width, height });
    const panel = data.panels[index];
    return { ...panel, stage, context: canvas.getContext("2d"), vorticity: await unpack(panel.vorticity, Int8Array) };
  }));

  function show(frame) {
    panels.forEach(({ stage, context, vorticity, jets, diverged }, index) => {
      const row = index * times.length + frame;
      const points = pointsAt(row);
      paint(context, points, vorticity.subarray(frame));
      mark(stage, marksAt(row), jets[frame]);
      stage.querySelector(".flag").hidden = !diverged[frame];
    });
    slider.value = frame;
    clock.textContent = `t = ${times[frame].toFixed(1)}`;
    slider.setAttribute("aria-valuetext", clock.textContent);
  }

  const frameSpacing = (times.at(-1) - times[0]) / Math.max(1, times.length - 1);
  const frameMilliseconds = Math.min(200, Math.max(30, (1000 * frameSpacing) / TIME_PER_SECOND));
  let timer = null;

  function setPlaying(isPlaying) {
    clearInterval(timer);
    timer = isPlaying ? setInterval(() => show((slider.valueAsNumber + 1) % times.length), frameMilliseconds) : null;
    button.textContent = isPlaying ? "Pause" : "Play";
  }

  button.addEventListener("click", () => setPlaying(timer === null));
  slider.addEventListener("input", () => {
    setPlaying(false);
    show(slider.valueAsNumber);
  });
  // Paper gets the developed flow, unless the reader has stopped on a frame of their own.
  addEventListener("beforeprint", () => {
    if (timer !== null) show(times.length - 1);
    setPlaying(false);
  });
  button.parentElement.hidden = false;
  const autoplay = times.length > 1 && !matchMedia("(prefers-reduced-motion: reduce)").matches;
  show(autoplay ? 0 : times.length - 1);
  setPlaying(autoplay);
})();
