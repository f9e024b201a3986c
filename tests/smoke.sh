#!/bin/bash
# smoke.sh minimal|full: runs inside a sandbox, and has each tool of that flavour do a small job.
set -euo pipefail
trap 'echo "failed: $BASH_COMMAND" >&2' ERR
cd "$(mktemp -d)"
listed() { grep -q "^- \`$1\`" /usr/share/sandbox/tools.md; }

for program in $(cut -sd'`' -f2 /usr/share/sandbox/tools.md); do command -v "$program" > /dev/null; done
git init -q repo && git -C repo lfs track '*.bin' > /dev/null
ssh -G example.test > /dev/null 2>&1
[ "$(echo '{"a": 42}' | jq .a)" = 42 ]
[ "$(echo 'a: 42' | yq .a)" = 42 ]
[ "$(echo 'x42' | rg -o '\d+')" = 42 ]
[ "$(node -p '6 * 7')" = 42 ]
uv venv -q --offline env
[ "$(env/bin/python -c 'import sqlite3, ssl; print(6 * 7)')" = 42 ]
[ "$(printf é | wc -m)" = 1 ]
[ "$1" = full ] || exit 0

echo 'int main(void) { return 0; }' > main.cpp && g++ main.cpp && ./a.out
printf '# Title\n\nSome words.\n' > in.md
[ "$(mq .h1 in.md)" = "# Title" ]
pandoc in.md -o out.docx
markitdown out.docx | grep 'Some words' > /dev/null
pandoc in.md -o out.html
python3 - <<'PYTHON'
from pathlib import Path
from playwright.sync_api import sync_playwright

with sync_playwright() as playwright:
    page = playwright.chromium.launch().new_page()
    page.goto(Path("out.html").resolve().as_uri())
    assert page.inner_text("h1") == "Title"
    page.pdf(path="out.pdf")
PYTHON
pdftotext out.pdf - | grep 'Some words' > /dev/null
pdftoppm -png -singlefile out.pdf page
[ "$(magick page.png -resize '42x42!' -format %w info:)" = 42 ]
if listed typst; then
    echo '= Typeset' > in.typ && typst compile in.typ
    pdftotext in.pdf - | grep Typeset > /dev/null
fi
