// Plays the fields that animation.py packs, interpolating them from the O-grid to pixels.
(async () => {
  "use strict";
  const CANVAS_WIDTH = 840;
  const CHORDS_PER_SECOND = 2.5;
  const FULL_JET_LENGTH = 0.3;

  const data = JSON.parse(document.getElementById("player-data").textContent);
  const { rings, rays, times } = data;
  const scale = CANVAS_WIDTH / data.width;
  const canvasHeight = Math.round(data.height * scale);

  function fromBase64(text) {
    const characters = atob(text);
    const bytes = new Uint8Array(characters.length);
    for (let i = 0; i < bytes.length; i++) bytes[i] = characters.charCodeAt(i);
    return bytes;
  }

  async function unpack(text) {
    const stream = new Blob([fromBase64(text)]).stream().pipeThrough(new DecompressionStream("deflate"));
    const levels = new Int8Array(await new Response(stream).arrayBuffer());
    for (let i = 1; i < levels.length; i++) levels[i] += levels[i - 1];
    return levels;
  }

  const nextAround = (node) => ((node + 1) % rays ? node + 1 : node + 1 - rays);

  // For each pixel: the two inner corners of its grid cell, and its bilinear coordinates in that cell.
  function locatePixels() {
    const nodes = new Float32Array(fromBase64(data.nodes).buffer).map((chords) => chords * scale - 0.5);
    const count = CANVAS_WIDTH * canvasHeight;
    const first = new Int32Array(count).fill(-1), second = new Int32Array(count);
    const around = new Float32Array(count), outward = new Float32Array(count);
    const bilinear = ([a, b, c, d]) => [a, b - a, c - a, a - b - c + d];
    const span = (values, size) =>
      [Math.max(0, Math.ceil(Math.min(...values))), Math.min(size - 1, Math.floor(Math.max(...values)))];

    for (let node = 0; node < (rings - 1) * rays; node++) {
      const corners = [node, nextAround(node), node + rays, nextAround(node) + rays];
      const xs = corners.map((corner) => nodes[2 * corner]), ys = corners.map((corner) => nodes[2 * corner + 1]);
      const [x0, xu, xv, xuv] = bilinear(xs), [y0, yu, yv, yuv] = bilinear(ys);
      const [left, right] = span(xs, CANVAS_WIDTH), [top, bottom] = span(ys, canvasHeight);
      for (let y = top; y <= bottom; y++) {
        for (let x = left; x <= right; x++) {
          let u = 0.5, v = 0.5;
          for (let newtonStep = 0; newtonStep < 4; newtonStep++) {
            const missX = x - (x0 + xu * u + xv * v + xuv * u * v), missY = y - (y0 + yu * u + yv * v + yuv * u * v);
            const dxdu = xu + xuv * v, dxdv = xv + xuv * u, dydu = yu + yuv * v, dydv = yv + yuv * u;
            const determinant = dxdu * dydv - dxdv * dydu;
            u += (missX * dydv - missY * dxdv) / determinant;
            v += (missY * dxdu - missX * dydu) / determinant;
          }
          if (Math.abs(u - 0.5) <= 0.501 && Math.abs(v - 0.5) <= 0.501) {
            const pixel = y * CANVAS_WIDTH + x;
            first[pixel] = node;
            second[pixel] = corners[1];
            around[pixel] = u;
            outward[pixel] = v;
          }
        }
      }
    }
    return { first, second, around, outward };
  }

  const { first, second, around, outward } = locatePixels();
  const colours = new Uint32Array(fromBase64(data.colours).buffer);
  const image = new ImageData(CANVAS_WIDTH, canvasHeight);
  const pixels = new Uint32Array(image.data.buffer).fill(colours[128]);

  function paint(context, field) {
    const gain = 128 / data.levels;
    for (let pixel = 0; pixel < pixels.length; pixel++) {
      const a = first[pixel], b = second[pixel], u = around[pixel];
      if (a < 0) continue;
      const inner = field[a] + u * (field[b] - field[a]);
      const outer = field[a + rays] + u * (field[b + rays] - field[a + rays]);
      const shade = 128 + gain * (inner + outward[pixel] * (outer - inner));
      pixels[pixel] = colours[shade < 0 ? 0 : shade > 255 ? 255 : shade | 0];
    }
    context.putImageData(image, 0, 0);
  }

  // An arrow along the outward normal, which is the x axis of the jet's own frame.
  function arrow(velocity) {
    const length = Math.abs(velocity) * FULL_JET_LENGTH;
    if (length < 0.005) return "";
    const head = Math.min(0.085, 0.7 * length), wing = 0.5 * head, shaft = 0.16 * head;
    const [tail, neck, tip] = velocity > 0 ? [0, length - head, length] : [length, head, 0];
    return `M${tail} ${shaft}H${neck}V${wing}L${tip} 0L${neck} ${-wing}V${-shaft}H${tail}Z`;
  }

  const player = document.getElementById("player");
  const [button, slider, clock] = player.querySelector(".controls").children;
  const panels = await Promise.all([...player.querySelectorAll(".stage")].map(async (stage, index) => {
    const canvas = Object.assign(stage.querySelector("canvas"), { width: CANVAS_WIDTH, height: canvasHeight });
    const panel = data.panels[index];
    return { ...panel, stage, context: canvas.getContext("2d"), vorticity: await unpack(panel.vorticity) };
  }));

  function show(frame) {
    for (const { stage, context, vorticity, jets, diverged } of panels) {
      paint(context, vorticity.subarray(frame * rings * rays));
      stage.querySelectorAll(".jet").forEach((path, jet) => path.setAttribute("d", arrow(jets[frame][jet])));
      stage.querySelector(".flag").hidden = !diverged[frame];
    }
    slider.value = frame;
    clock.textContent = `t U/c = ${times[frame].toFixed(1)}`;
    slider.setAttribute("aria-valuetext", clock.textContent);
  }

  const frameSpacing = (times.at(-1) - times[0]) / Math.max(1, times.length - 1);
  const frameMilliseconds = Math.min(200, Math.max(30, (1000 * frameSpacing) / CHORDS_PER_SECOND));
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
