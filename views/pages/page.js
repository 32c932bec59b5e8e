"use strict";
// What every page is built from. Text reaches the document only as text nodes, never as markup.
//
// A new page is one script that ends in `Page.start((data, main) => ...)`; shell.py wraps it as a file or for a server.
// Build it with `h`, Page.section, Page.tiles, Tables.make and Past.chart, and put it up with `Page.show(main, ...)`.
// To refresh it, call Page.show again with what `await Page.fetched(address)` gave: the reader's place, focus, sorting,
// filters and menus are kept. A server sets Page.addressOf, and the names in shared tables become links.

/** Make an element. Attributes named on... are listeners. Children may be nested lists; null and false are skipped. */
function h(tag, attributes = {}, ...children) {
  const isSvg = tag === "svg" || tag === "path";
  const element = isSvg ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) {
      element.addEventListener(name.slice(2), value);
    } else if (name === "style") {
      element.style.cssText = value; // the policy refuses the attribute, but not this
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

  /** The reader's time zone, as in "Europe/Berlin". All times are shown in it. */
  zone: Intl.DateTimeFormat().resolvedOptions().timeZone,

  zoneFormat: new Intl.DateTimeFormat("en-US", { timeZoneName: "short" }),

  /** Format a time as "2026-05-28 14:03:00", in the reader's zone but without its name. */
  localTime(epoch) {
    const offset = 60 * new Date(epoch * 1000).getTimezoneOffset();
    return new Date((epoch - offset) * 1000).toISOString().slice(0, 19).replace("T", " ");
  },

  time(epoch) {
    if (epoch == null) return "-";
    const zone = Format.zoneFormat.formatToParts(epoch * 1000).find((part) => part.type === "timeZoneName");
    return `${Format.localTime(epoch)} ${zone.value}`;
  },

  /** Put the times in one of our sentences, which are in UTC, into the reader's zone. */
  localised: (text) => text.replace(/\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ/g, (utc) => (Date.parse(utc) ? Format.time(Date.parse(utc) / 1000) : utc)),

  /** Format two times, with the day and the zone once if they share them. */
  period(from, to) {
    const [start, end] = [from, to].map(Format.time);
    const shared = start.slice(0, 10) === end.slice(0, 10) && start.slice(19) === end.slice(19);
    return shared ? `${start.slice(0, 19)} to ${end.slice(11)}` : `${start} to ${end}`;
  },
};

const Page = {
  /** Unpack or fetch the data, and call `show(data, main)`. */
  async start(show) {
    const main = document.querySelector("main");
    const { source } = document.body.dataset;
    try {
      const data = source ? await Page.fetched(source + location.search) : JSON.parse(await Page.unpacked("packed-data"));
      await show(data, main);
    } catch (error) {
      main.prepend(h("p", { class: "warning" }, `This page can't be shown in full: ${error.message}`));
      throw error;
    } finally {
      document.body.removeAttribute("aria-busy");
    }
  },

  /** Fetch JSON. A refusal is thrown as an Error with the server's `detail` as its message, and its `status`. */
  async fetched(address) {
    const response = await fetch(address, { signal: AbortSignal.timeout(30000) });
    if (response.ok) return response.json();
    const { detail } = await response.json().catch(() => ({}));
    const error = new Error(typeof detail === "string" ? detail : `the server answered ${response.status}`);
    error.status = response.status;
    throw error;
  },

  /** Replace what `holder` shows, keep the reader's place and focus, and draw the charts that Past.chart made. */
  async show(holder, ...content) {
    const focused = document.activeElement;
    const { scrollX, scrollY } = window;
    const before = Page.controlsLike(holder, focused).indexOf(focused);
    fill(holder, content);
    Tables.restoreScrolling(holder);
    const drawn = Past.drawNew();
    const successor = Page.controlsLike(holder, focused)[before];
    successor?.focus({ preventScroll: true });
    if (successor?.type === "search") successor.setSelectionRange(focused.selectionStart, focused.selectionEnd);
    scrollTo(scrollX, scrollY);
    await drawn;
  },

  /** Return the elements in `holder` that have the tag and the label of `control`. */
  controlsLike(holder, control) {
    const label = (element) => element.ariaLabel ?? (element.id || element.textContent);
    return [...holder.querySelectorAll(control.localName)].filter((element) => label(element) === label(control));
  },

  /**
   * Return the address of a subject's page, or null if it has none, as in a report. The kinds are "pool", "group",
   * "user", "job", "host", "metric", "manager" and "workflow". The subject is {name}, or its row in the overview.
   */
  addressOf: (kind, subject) => null,

  /** A subject's name, as a link where it has a page. */
  link(kind, name, text = name) {
    const href = name != null && Page.addressOf(kind, { name, id: name });
    return href ? h("a", { href }, text) : text;
  },

  /** The names of the `details` that are open, so that they stay so through a refresh. */
  opened: new Set(),

  details(summary, name, ...content) {
    const ontoggle = ({ target }) => (target.open ? Page.opened.add(name) : Page.opened.delete(name));
    return h("details", { open: Page.opened.has(name), ontoggle }, h("summary", {}, summary), content);
  },

  /** Hand the reader a file, named after `title`. */
  save(title, extension, address) {
    const name = title.toLowerCase().replace(/[^\p{L}\p{N}]+/gu, "-");
    h("a", { href: address, download: `${name.slice(0, 100)}.${extension}` }).click();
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

  section: (id, title, ...content) => h("section", { id, tabindex: -1 }, h("h2", {}, title), content),

  /** A link to a section, for a `nav` of the class "contents". */
  sectionLink: (id, title, href = `#${id}`) => h("a", { href, onclick: () => Page.goTo(id) }, title),

  goTo(id) {
    const section = document.getElementById(id);
    section?.scrollIntoView();
    section?.focus({ preventScroll: true });
  },

  zoneNote: () => `Times are in your zone, ${Format.zone}.`,

  note: (...content) => h("p", { class: "note" }, content),

  /** Each of `tiles` is [label, figure, remark, trouble?]. */
  tiles: (tiles) =>
    h(
      "div",
      { class: "tiles" },
      tiles.map(([label, figure, remark, trouble]) =>
        h(
          "div",
          { class: trouble ? "tile troubled" : "tile" },
          h("small", {}, label),
          h("b", {}, figure),
          h("small", {}, remark),
        ),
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

  /** An entry of a chart's key. */
  key: (colour, label) => h("span", { class: "key" }, Page.swatch(colour), label),

  checkbox: (label, checked, changed) =>
    h(
      "label",
      {},
      h("input", { type: "checkbox", checked, onchange: (event) => changed(event.target.checked) }),
      label,
    ),

  /** `changed` gets the text in lower case. */
  search: (label, changed, value = "") =>
    h("input", {
      type: "search",
      value,
      placeholder: label,
      "aria-label": label,
      oninput: (event) => changed(event.target.value.trim().toLowerCase()),
    }),

  /** What had the focus before the dialog opened. */
  opener: null,

  /** Show details over the page, in place of any that are shown. Closing them gives the focus back. */
  dialog(title, ...content) {
    const shown = document.querySelector("dialog");
    if (!shown?.open) Page.opener = document.activeElement;
    shown?.remove();
    const close = h("button", { class: "close", onclick: () => dialog.close() }, "Close");
    function closeIfOutside(event) {
      if (event.target !== dialog) return;
      event.preventDefault(); // or the click would take the focus
      dialog.close();
    }
    function closed() {
      if (!dialog.isConnected) return;
      dialog.remove();
      Page.opener.focus();
    }
    const dialog = h(
      "dialog",
      { "aria-label": Format.printable(title), onclose: closed, onmousedown: closeIfOutside },
      h("div", {}, close, h("h2", {}, title), content),
    );
    document.body.append(dialog);
    dialog.showModal();
  },
};
