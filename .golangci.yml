version: "2"

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - durationcheck
    - errorlint
    - gocritic
    - misspell
    - modernize
    - nilerr
    - nolintlint
    - revive
    - rowserrcheck
    - sqlclosecheck
    - unconvert
    - unparam
    - wastedassign
  settings:
    errcheck:
      # Closing what was only read from has no failure to act on.
      exclude-functions:
        - (io.ReadCloser).Close
        - (*database/sql.Rows).Close
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets:
      # A comment is for what a name cannot say, so none is demanded.
      - comments

formatters:
  enable:
    - gofmt
    - goimports
  settings:
    goimports:
      local-prefixes:
        - mergeq

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
