package offsetstore

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/rocketmq/rocketmq"
	"github.com/rocketmq/rocketmq/internal/protocol"
)

// maxFileBytes is room for some half a million queues.
const maxFileBytes = 64 << 20

var errDamaged = errors.New("is damaged")

// A table is the content of an offset file, under wire names.
type table map[protocol.MessageQueue]int64

func (t table) encode() []byte {
	return append(protocol.Marshal(protocol.OffsetTable{Offsets: protocol.QueueMap[int64](t)}), '\n')
}

func readTable(path string) (table, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	if info.Size() > maxFileBytes {
		return nil, errOverLimit(path)
	}
	data, err := io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	if err != nil {
		return nil, err
	}
	if len(data) > maxFileBytes { // a device has no size, and a file may have grown
		return nil, errOverLimit(path)
	}
	t, err := decodeTable(data)
	if err != nil {
		return nil, fmt.Errorf("%s %w: %w", path, errDamaged, err)
	}
	return t, nil
}

func errOverLimit(path string) error {
	return fmt.Errorf("%w: offset file %s is over %d bytes", rocketmq.ErrTooLarge, path, maxFileBytes)
}

// decodeTable is stricter than protocol.OffsetTable: a field that is missing must not pass for zero.
func decodeTable(data []byte) (table, error) {
	data = bytes.TrimPrefix(data, []byte("\ufeff"))
	if len(bytes.TrimSpace(data)) == 0 {
		return nil, errors.New("it is empty")
	}
	file, err := protocol.UnmarshalStrict[struct {
		Offsets map[string]*int64 `json:"offsetTable"`
	}](data)
	if err != nil {
		return nil, err
	}
	if file.Offsets == nil {
		return nil, errors.New(`it has no "offsetTable"`)
	}
	t := make(table, len(file.Offsets))
	for key, offset := range file.Offsets {
		q, err := decodeQueue(key)
		if err != nil {
			return nil, fmt.Errorf("key %.200q is not a queue: %w", key, err)
		}
		if _, twice := t[q]; twice || offset == nil {
			return nil, fmt.Errorf("queue %.200q needs exactly one offset", key)
		}
		if err := protocol.CheckOffset(rocketmq.Queue(q), *offset); err != nil {
			return nil, err
		}
		t[q] = *offset
	}
	return t, nil
}

func decodeQueue(key string) (protocol.MessageQueue, error) {
	q, err := protocol.UnmarshalStrict[struct {
		Topic  string `json:"topic"`
		Broker string `json:"brokerName"`
		ID     *int32 `json:"queueId"`
	}]([]byte(key))
	if err == nil && q.ID == nil {
		err = errors.New(`it has no "queueId"`)
	}
	if err != nil {
		return protocol.MessageQueue{}, err
	}
	return protocol.MessageQueue{Topic: q.Topic, Broker: q.Broker, ID: int(*q.ID)}, nil
}
