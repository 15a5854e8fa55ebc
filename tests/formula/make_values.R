# Writes values.json: what R makes of expressions on rows with gaps. Run it in this directory.
rows <- expand.grid(x = c(0, 2, NA), ok = c(TRUE, FALSE, NA), g = c("a", NA), stringsAsFactors = FALSE)
rows$v <- c(0.15, 0.25, 0.35, 0.45, 0.55, 0.65, 2.675, 1.005, -0.15, -2.5, 0.5, 1.5, 25, 35, 1e15, 1000, 8, 243)

expressions <- c(
  "ifelse(ok, x, -1)", "ifelse(ok, 1, x)", "log1p(ifelse(g == 'a', x, v^2))", "ifelse(ok, x, 0) + x",
  "ifelse(ok, ifelse(x > 0, v, 1), 2)", "ifelse(ifelse(ok, g, 'b') == 'b', 1, 2)",
  "ok & x > 0", "ok | x > 0", "!(ok & x)", "ok & x > 0 | g != 'a'", "x %in% c(2, 3)", "!g %in% 'a'",
  "v * (g %in% c('a', 'b'))", "ok^x", "pmin(x, 1)", "pmax(x, ok)", "0 * x", "as.numeric(ok)", "g == 'a'",
  "factor(x) == 2", "round(v)", "round(v, 1)", "round(v, 2)", "round(v, -1)", "round(v, 20)",
  "floor(log(abs(v), 10))", "floor(log(abs(v), 2))", "v %% -2", "v %/% 2", "-v^2"
)
values <- lapply(expressions, function(text) as.numeric(eval(str2lang(text), rows)))
json <- function(value) jsonlite::toJSON(value, digits = NA, na = "null", dataframe = "columns")
writeLines(c(
  paste0('{"rows": ', json(rows), ', "values": {'),
  paste0('"', expressions, '": ', sapply(values, json), collapse = ",\n"), "}}"
), "values.json")
