version: "2"
linters:
  default: standard
  enable: [bodyclose, errorlint, funlen, gocognit, gocritic, lll, misspell, nilnesserr, nolintlint, revive, unconvert, unparam, wastedassign]
  settings:
    funlen: { lines: 70, statements: -1 }
    gocognit: { min-complexity: 30 }
    lll: { line-length: 140, tab-width: 4 }
    gocritic:
      disabled-checks: [ifElseChain]
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
