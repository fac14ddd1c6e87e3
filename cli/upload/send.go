package upload

import (
	"cmp"
	"context"
	"errors"
	"regexp"

	"mergeq/client"
)

// byteOffset matches where the server names a place in a request, which means nothing in the file.
var byteOffset = regexp.MustCompile(` after offset \d+`)

// send queues a batch, or all of it that stands before a bad write, so that the result does not
// depend on where the input was cut.
func (u *upload) send(ctx context.Context, b batch) error {
	if b.isEmpty() {
		return nil
	}
	delivery := client.NewDelivery()
	if u.mark.InDoubt > 0 {
		delivery = client.ResumeDelivery(u.mark.Key)
	}
	err := u.deliver(ctx, b, delivery)
	if problem, ok := errors.AsType[*client.Problem](err); ok && problem.Index != nil {
		return u.sendUpToBadWrite(ctx, b, problem)
	}
	if delivery.ShouldSplit(err) {
		return u.sendHalves(ctx, b, err)
	}
	return err
}

// sendUpToBadWrite queues the writes before the one that the server refused, and returns the error for that one.
func (u *upload) sendUpToBadWrite(ctx context.Context, b batch, problem *client.Problem) error {
	good, _, bad := b.split(*cmp.Or(problem.Envelope, problem.Index))
	// After an unanswered try, only the whole batch is safe to send again.
	if u.mark.InDoubt == 0 {
		if err := u.send(ctx, good); err != nil {
			return err
		}
	}
	reason := cmp.Or(problem.Reason, problem.Detail)
	return u.input.badWrite(bad, byteOffset.ReplaceAllString(reason, ""))
}

// sendHalves gets past a proxy or a Kafka topic with a lower limit than the server's.
func (u *upload) sendHalves(ctx context.Context, b batch, tooLarge error) error {
	first, count, second := b.split(b.count() / 2)
	if count == 0 {
		return u.input.badWrite(b, tooLarge.Error()) // One write alone is too large.
	}
	if err := u.send(ctx, first); err != nil {
		return err
	}
	return u.send(ctx, second)
}

// deliver sends a batch until the server takes or refuses it, or RetryFor has passed. It keeps the mark true:
// past the batch after a success, and with the batch in doubt if a try may have been queued.
func (u *upload) deliver(ctx context.Context, b batch, delivery *client.Delivery) error {
	receipt, err := u.client.Deliver(ctx, u.name, b.text, delivery, u.deliverOptions())
	if err != nil {
		if delivery.InDoubt() {
			u.mark.InDoubt = max(b.count(), 1) // A batch that begins with invalid JSON counts none, but is in doubt all the same.
			u.mark.Key = delivery.Key()
		}
		return err
	}

	objects := int(receipt.Accepted)
	if u.hasEnvelope {
		objects = b.count()
	}
	u.mark = Mark{Queued: u.mark.Queued + objects}
	if u.options.OnReceipt != nil {
		u.options.OnReceipt(receipt)
	}
	return nil
}

func (u *upload) deliverOptions() client.DeliverOptions {
	options := client.DeliverOptions{RetryFor: u.options.RetryFor, OnRetry: u.options.OnRetry, FinishTry: true}
	options.Wait = u.options.Wait
	if !u.input.fromCSV {
		options.DateOrder = string(u.options.DateOrder)
		options.Decimal = string(u.options.Decimal)
	}
	return options
}
