// The page of `poolstream workflow report`.

Page.start(showReport);
