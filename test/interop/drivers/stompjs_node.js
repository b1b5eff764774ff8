// Drives stompjs in Node.js, which has no WebSocket of its own before version 22.

import { Client } from '@stomp/stompjs';
import { WebSocket } from 'ws';
import { serve } from './stdio.js';
import { driver } from './stompjs.js';

globalThis.WebSocket ??= WebSocket;
serve(driver(Client));
