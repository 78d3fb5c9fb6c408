// Package refresh runs the plans of package incremental.
package refresh
