package loader

import "nightload/internal/source"

type chunk struct{ last bool }

func (k *chunk) need(*target, *source.Shape, need) (need, error) { return need{}, nil }
