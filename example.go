// Package nightload holds the example project, which is the repository's root.
package nightload

import "embed"

// Example is the files that "nightload init" writes.
//
//go:embed config.toml migrations sql seed
var Example embed.FS
