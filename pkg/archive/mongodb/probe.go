package mongodb

import (
	"context"
	"errors"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"penstock/pkg/kind"
	"penstock/pkg/sink"
)

// Probe logs in to the primary and reads. It leaves the archive to its writer.
func Probe(ctx context.Context, spec kind.MongoDB) sink.Finding {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	finding := sink.Finding{Subject: spec.URI, Note: "the primary answers, and " + spec.Database + " may be read"}
	client, err := Connect(spec)
	if err == nil {
		_, err = client.Database(spec.Database).Collection(spec.Collection+".state").CountDocuments(ctx, bson.M{})
		err = errors.Join(err, client.Disconnect(ctx))
	}
	finding.Err = err
	return finding
}
