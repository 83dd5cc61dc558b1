# Joins two files of `ranktape-conformance --results` into a Markdown table: the simulator's, and
# then the GPU's, which may be empty. `machine` says what that was.

function cell(word, seen) {
  gsub(/\|/, "\\|", seen)
  gsub(/ \[rank/, "<br>[rank", seen)
  if (word == "skipped" || word == "not run") return word ": " seen
  return seen != "" ? seen : "as the rule says"
}

# A row is a case on one transport.
{ row = $1 "\t" $3 }
!(row in listed) { rows[listed[row] = ++count] = row }

BEGIN { FS = "\t" }
FILENAME == ARGV[1] { sim[row] = cell($2, $4); next }
{ gpu_word[row] = $2; gpu[row] = cell($2, $4) }

END {
  print "# Hardware against the simulator\n\nHardware: " machine "\n"
  print "*Allowed* says whether the hardware did what the transport's rules allow. Where a rule only"
  print "maybe holds, it can do so and yet differ from the simulator.\n"
  print "| Case | Allowed | Transport | Hardware | Simulator |\n|---|---|---|---|---|"
  for (i = 1; i <= count; ++i) {
    row = rows[i]
    split(row, key, "\t")
    allowed = gpu_word[row] == "holds" ? "yes" : gpu_word[row] == "DIFFERS" ? "**NO**" : ""
    printf "| `%s` | %s | %s | %s | %s |\n", key[1], allowed, key[2],
      (row in gpu) ? gpu[row] : "not run on a GPU", (row in sim) ? sim[row] : "not run"
  }
}
