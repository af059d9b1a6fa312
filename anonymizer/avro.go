package anonymizer

import (
	"context"
	"errors"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/lethe-cdc/lethe/internal/rawavro"
)

// fromAvro replaces each value that is Avro with its JSON. It leaves those that
// have none as they are, and returns why.
func fromAvro(ctx context.Context, decoder *rawavro.Decoder, fetches kgo.Fetches) (undecoded map[*kgo.Record]error, err error) {
	undecoded = map[*kgo.Record]error{}
	for r := range fetches.RecordsAll() {
		if r.Attrs.IsControl() {
			continue
		}
		value, err := decoder.JSON(ctx, r.Value)
		switch _, own := errors.AsType[rawavro.Unreadable](err); {
		case own:
			undecoded[r] = err
		case err != nil:
			return nil, err
		default:
			r.Value = value
		}
	}
	return undecoded, nil
}
