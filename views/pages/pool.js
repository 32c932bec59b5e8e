// The page of `poolstream report`. Its figures come as the terminal view has them.

Page.start((data, main) => {
  const period = Format.period(data.history.times[0], data.overview.time);
  const note = Page.note(`${period}, ${data.origin}. Tables show the end. `, Page.zoneNote());
  return Page.show(main, h("header", {}, h("h1", {}, data.subject), note), siteContent(data));
});
