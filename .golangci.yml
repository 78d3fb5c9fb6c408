version: "2"
linters:
  default: standard
  enable: [bodyclose, errorlint, gocritic, misspell, nilnesserr, nolintlint, revive, unconvert, unparam, wastedassign]
  settings:
    gocritic:
      disabled-checks: [ifElseChain]
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
