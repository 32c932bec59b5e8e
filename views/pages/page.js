"use strict";
// What every page is built from. Text reaches the document only as text nodes, never as markup.

/** Make an element. Attributes named on... are listeners. Children may be nested lists; null and false are skipped. */
function h(tag, attributes = {}, ...children) {
  const isSvg = tag === "svg" || tag === "path";
  const element = isSvg ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) {
      element.addEventListener(name.slice(2), value);
    } else if (value != null && value !== false) {
      element.setAttribute(name, value === true ? "" : value);
    }
  }
  return fill(element, children);
}

/** Replace an element's children. */
function fill(element, ...children) {
  element.replaceChildren();
  for (const child of children.flat(Infinity)) {
    if (child != null && child !== false) element.append(child instanceof Node ? child : Format.printable(child));
  }
  return element;
}

const TIME_UNITS = [
  { name: "d", seconds: 86400 },
  { name: "h", seconds: 3600 },
  { name: "min", seconds: 60 },
  { name: "s", seconds: 1 },
];

const Format = {
  /** Spell out control characters, so that a name can't hide or reorder the text around it. */
  printable: (text) =>
    String(text).replace(
      /[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]/g,
      (found) => `\\u${found.charCodeAt(0).toString(16).padStart(4, "0")}`,
    ),

  /** Cut the middle out of a long text, since names tend to differ at their ends. */
  shortened(text, longest) {
    const letters = [...text];
    if (letters.length <= longest) return text;
    const half = Math.floor((longest - 1) / 2);
    return `${letters.slice(0, half).join("")}…${letters.slice(-half).join("")}`;
  },

  /** By their number of digits. They are kept because they are slow to make. */
  numberFormats: [],

  number(value, digits = 3) {
    if (value == null) return "-";
    Format.numberFormats[digits] ??= new Intl.NumberFormat("en-US", { maximumFractionDigits: digits });
    return Format.numberFormats[digits].format(value + 0); // adding zero turns -0 into 0
  },

  count: (number, noun) => `${Format.number(number)} ${noun}${number === 1 ? "" : "s"}`,

  percent: (part, whole) => (whole ? `${((100 * part) / whole).toFixed(1)}%` : "-"),

  /** Format seconds in their two largest units. */
  duration(seconds) {
    if (seconds == null) return "-";
    if (seconds < 0) return `-${Format.duration(-seconds)}`;
    if (seconds < 60) return `${Number(seconds.toPrecision(3))} s`;
    const [large, small] = TIME_UNITS.filter((unit) => seconds >= unit.seconds);
    const whole = `${Format.number(Math.floor(seconds / large.seconds))} ${large.name}`;
    const rest = Math.floor((seconds % large.seconds) / small.seconds);
    return rest ? `${whole} ${rest} ${small.name}` : whole;
  },

  time(epoch) {
    if (epoch == null) return "-";
    const iso = new Date(epoch * 1000).toISOString();
    return `${iso.slice(0, 19).replace("T", " ")} UTC`;
  },
};

const Page = {
  /** Unpack the data and the chart library, and call `show(data, main)`. */
  async start(show) {
    const main = document.querySelector("main");
    try {
      const [data, library] = await Promise.all(["packed-data", "packed-library"].map(Page.unpacked));
      Charts.source = library;
      await show(JSON.parse(data), main);
    } catch (error) {
      main.prepend(h("p", { class: "warning" }, `This report can't be shown in full: ${error}`));
      throw error;
    } finally {
      document.body.removeAttribute("aria-busy");
    }
  },

  /** Return the text that an element holds as gzip in base64, and remove the element. */
  unpacked(id) {
    const holder = document.getElementById(id);
    const text = atob(holder.textContent);
    const bytes = new Uint8Array(text.length);
    for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
    holder.remove();
    const unzipped = new Response(bytes).body.pipeThrough(new DecompressionStream("gzip"));
    return new Response(unzipped).text();
  },

  /** Let the browser show what is ready, and answer the reader. */
  pause: () => new Promise((resume) => setTimeout(resume)),

  section: (id, title, ...content) => h("section", { id }, h("h2", {}, title), content),

  note: (...content) => h("p", { class: "note" }, content),

  /** Each of `tiles` is [label, figure, remark]. */
  tiles: (tiles) =>
    h(
      "div",
      { class: "tiles" },
      tiles.map(([label, figure, remark]) =>
        h("div", { class: "tile" }, h("span", {}, label), h("b", {}, figure), h("span", {}, remark)),
      ),
    ),

  facts: (pairs) =>
    h(
      "dl",
      {},
      pairs.map(([name, value]) => [h("dt", {}, name), h("dd", {}, value ?? "-")]),
    ),

  /** `colour` is the name of one in page.css, here and in Charts. */
  swatch: (colour) => h("span", { class: "swatch", style: `background: var(--${colour})` }),

  checkbox: (label, checked, changed) =>
    h(
      "label",
      {},
      h("input", { type: "checkbox", checked, onchange: (event) => changed(event.target.checked) }),
      label,
    ),

  /** `changed` gets the text in lower case. */
  search: (label, changed) =>
    h("input", {
      type: "search",
      placeholder: label,
      "aria-label": label,
      oninput: (event) => changed(event.target.value.trim().toLowerCase()),
    }),

  /** Show details over the page, in place of any that are shown. */
  dialog(title, ...content) {
    document.querySelector("dialog")?.remove();
    const close = h("button", { class: "close", onclick: () => dialog.close() }, "Close");
    const closeIfOutside = (event) => {
      if (event.target === dialog) dialog.close();
    };
    const dialog = h(
      "dialog",
      { onclose: () => dialog.remove(), onmousedown: closeIfOutside },
      h("div", {}, close, h("h2", {}, title), content),
    );
    document.body.append(dialog);
    dialog.showModal();
  },
};
