// The verdict, at the top of the page.

function showVerdict() {
  const verdict = DATA.verdict;
  const colon = verdict.headline.indexOf(":");
  const outcome = verdict.headline.slice(0, colon);
  document.title = `${outcome}: ${DATA.title} (ranktape)`;
  byId("outcome").append(outcome);
  byId("outcome").className = verdict.outcome;
  byId("summary").append(verdict.headline.slice(colon + 2));
  byId("chain").append(...verdict.chain.map((line) => element("li", {}, line)));
  byId("facts").append(...definitions(verdict.facts));
  const run = [
    counted(verdict.ranks, "rank"),
    `engine ${verdict.engine}`,
    `signature ${verdict.signature}`,
  ];
  byId("run").append([DATA.title, ...run].join(" · "));
  byId("text").append(verdict.text.join("\n"));
}
